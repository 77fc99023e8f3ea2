"""Builds crates from crates.io with ringtape's level macros in place of those of log and tracing.

    drop_in.py FOLDER [NAME=VERSION[:FEATURE,...] ...]

Only the paths of the macros are replaced. It fails if a crate does not build, or has no such call.
"""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

CRATES = [
    (
        "smoltcp=0.14.0:std,log,verbose,medium-ethernet,medium-ip,medium-ieee802154,proto-ipv4,proto-ipv6,"
        "proto-ipv4-fragmentation,proto-sixlowpan-fragmentation,multicast,socket-raw,socket-icmp,socket-udp,"
        "socket-tcp,socket-dhcpv4,socket-dns,phy-raw_socket"
    ),
    "rustls=0.23.49:std,logging,tls12",
    "quinn-proto=0.11.19:",
    "h2=0.4.21",
]
LEVELS = ["error", "warn", "info", "debug", "trace"]
LEVEL = f"(?:{'|'.join(LEVELS)})"
# rustls reaches `log` through its own root.
LOGGER = r"(?<![\w:])(?:crate::|::)?(?:log|tracing)::"
RECORDER = Path(__file__).resolve().parent.parent / "recorder"


def split_import(match: re.Match[str]) -> str:
    lead, logger, names = match[1], match[2], [name.strip() for name in match[3].split(",")]
    ours = [name for name in names if name in LEVELS]
    theirs = [name for name in names if name and name not in LEVELS]
    paths = [(logger, theirs), ("ringtape::", ours)]
    return (
        lead + "{" + ", ".join(f"{path}{{{', '.join(part)}}}" for path, part in paths if part) + "}"
    )


def replace_paths(source: str) -> str:
    source = re.sub(rf"(\buse )({LOGGER})\{{([^{{}}]*)\}}", split_import, source)
    return re.sub(rf"{LOGGER}({LEVEL})\b", r"ringtape::\1", source)


def cargo(folder: Path, dependencies: list[str], *arguments: str) -> bytes:
    """Runs cargo in a package that has nothing but these dependencies."""
    (folder / "src").mkdir(parents=True, exist_ok=True)
    (folder / "src/lib.rs").touch()
    head = '[package]\nname = "user"\nedition = "2024"\n[workspace]\n[profile.dev]\ndebug = false\n[dependencies]'
    (folder / "Cargo.toml").write_text("\n".join([head, *dependencies, ""]))
    return subprocess.run(
        ["cargo", *arguments], cwd=folder, check=True, stdout=subprocess.PIPE
    ).stdout


def main(root: Path, crates: list[str]) -> None:
    wanted = {}
    for crate in crates:
        name, _, rest = crate.partition("=")
        version, has_features, features = rest.partition(":")
        listed = json.dumps([feature for feature in features.split(",") if feature])
        wanted[name] = (
            version,
            f", default-features = false, features = {listed}" if has_features else "",
        )

    originals = [
        f'{name} = {{ version = "={version}"{more} }}' for name, (version, more) in wanted.items()
    ]
    packages = json.loads(cargo(root / "original", originals, "metadata", "--format-version=1"))[
        "packages"
    ]
    manifests = {
        (package["name"], package["version"]): package["manifest_path"] for package in packages
    }
    for name, (version, _) in wanted.items():
        copy = root / name
        shutil.rmtree(copy, ignore_errors=True)
        shutil.copytree(Path(manifests[name, version]).parent, copy)
        with open(copy / "Cargo.toml", "a") as manifest:
            manifest.write(
                f"\n[workspace]\n[dependencies.ringtape]\npath = {json.dumps(str(RECORDER))}\n"
            )
        changed = 0
        for file in copy.glob("src/**/*.rs"):
            before = file.read_text()
            after = replace_paths(before)
            file.write_text(after)
            changed += after.count("ringtape::")
        if not changed:
            sys.exit(f"{name} names no level macro")
        print(f"{name} {version}: {changed} paths replaced", flush=True)
    copies = [f'{name} = {{ path = "../{name}"{more} }}' for name, (_, more) in wanted.items()]
    cargo(root / "changed", copies, "build", "--keep-going")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), sys.argv[2:] or CRATES)
