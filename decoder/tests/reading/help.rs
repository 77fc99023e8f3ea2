//! `--help` and `completions`.

use crate::support::*;

fn commands(folder: &Folder) -> Vec<String> {
    let help = folder.ringtape(&["--help"]).succeeded().stdout;
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let listed = listed.take_while(|line| !line.is_empty()).filter(|line| !line.starts_with("   "));
    let names = listed.map(|line| line.split_whitespace().next().unwrap().to_owned());
    names.filter(|name| name != "help").collect()
}

#[test]
fn every_command_has_an_example_a_completion_and_a_place_in_the_manual() {
    let folder = Folder::new();
    let commands = commands(&folder);
    assert!(commands.len() >= 7, "{commands:?}");
    let scripts =
        ["bash", "ZSH", "fish"].map(|shell| folder.ringtape(&["completions", shell]).succeeded());
    let manual = std::fs::read_to_string("../docs/commands.md").unwrap();
    for name in commands {
        let help = folder.ringtape(&[&name, "--help"]).succeeded().stdout;
        let (_, examples) = help.split_once("Example").unwrap_or_else(|| panic!("{help}"));
        assert!(examples.contains(&format!("ringtape {name} ")), "{help}");
        assert!(scripts.iter().all(|script| script.stdout.contains(&name)), "{name}");
        assert!(manual.contains(&format!("| `{name}")), "{name}");
    }
}

#[test]
fn bad_usage_is_status_2() {
    let folder = Folder::new();
    for arguments in [&[][..], &["dog"], &["cat", "--format", "xml"], &["bisect", "tag"]] {
        assert!(!folder.ringtape(arguments).exited(2).stderr.is_empty());
    }
}
