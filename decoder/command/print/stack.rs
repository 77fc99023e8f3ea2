//! A backtrace cut down to the program's own frames, where a framework's would fill the screen.

use ringtape_decoder::amount;

/// A shorter backtrace stays whole.
const MAX_LINES: usize = 16;
/// How many crates a line names.
const NAMED_CRATES: usize = 4;

/// The folder of the dependency that a frame is in: Cargo keeps each in one, with its version or hash.
fn crate_of(line: &str) -> Option<&str> {
    let folder = match line.split_once("/registry/src/") {
        Some((_, rest)) => rest.split('/').nth(1),
        None => line.split_once("/git/checkouts/")?.1.split('/').next(),
    };
    folder.map(|folder| folder.rsplit_once('-').map_or(folder, |it| it.0))
}

fn is_runtime(line: &str) -> bool {
    line.ends_with("of std, the runtime or ringtape")
}

/// The lines of a folded backtrace, with one for each stretch of dependencies. The first frame in
/// one stays, as that may be where it happened.
pub fn without_dependencies(stack: &str) -> Vec<String> {
    let lines = Vec::from_iter(stack.lines());
    let first = lines.iter().position(|line| crate_of(line).is_some());
    // With `--full-backtraces` no line stands for the runtime.
    let is_folded = lines.iter().any(|line| is_runtime(line));
    let Some(first) = first.filter(|_| is_folded && lines.len() > MAX_LINES) else {
        return lines.iter().map(|&line| line.into()).collect();
    };
    let is_foreign = |line: &str| crate_of(line).is_some() || is_runtime(line);
    let mut kept = Vec::from_iter(lines[..=first].iter().map(|&line| line.to_owned()));
    for stretch in lines[first + 1..].chunk_by(|a, b| is_foreign(a) && is_foreign(b)) {
        let mut crates = Vec::new();
        for name in stretch.iter().filter_map(|line| crate_of(line)).map(String::from) {
            crates.extend((!crates.contains(&name)).then_some(name));
        }
        if crates.is_empty() {
            kept.extend(stretch.iter().map(|&line| line.to_owned()));
        } else {
            let names = amount::listed(crates.into_iter(), NAMED_CRATES);
            kept.push(format!("      … frames of {names}"));
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_backtrace_keeps_the_frames_of_the_program() {
        let [axum, tower] = ["axum-0.8.9", "tower-http-0.5.3"]
            .map(|it| format!("1: poll at /home/a/.cargo/registry/src/index-19/{it}/src/lib.rs:5"));
        let runtime = "… 3 frames of std, the runtime or ringtape";
        let mut lines = vec!["0: order at src/main.rs:41", &axum, &axum, runtime, &tower];
        assert_eq!(without_dependencies(&lines.join("\n")), lines);
        lines.extend([&*axum; 20]);
        lines.extend(["9: traced at src/main.rs:12", runtime]);
        let folded = "      … frames of axum, tower-http";
        assert_eq!(
            without_dependencies(&lines.join("\n")),
            [lines[0], &axum, folded, lines[25], runtime]
        );
    }
}
