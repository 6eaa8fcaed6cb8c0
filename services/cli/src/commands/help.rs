//! Groups the commands in `--help` by purpose, which clap can't do.

use std::fmt::Write;

/// Each heading, with the first command under it. The others follow in the order in which they are declared.
const GROUPS: [(&str, &str); 8] = [
    ("Begin", "demo"),
    ("Start work", "run"),
    ("Watch and steer a run", "attach"),
    ("Answer requests", "inbox"),
    ("Review and take a result", "runs"),
    ("Find out what happened", "logs"),
    ("Manage agents and state", "rules"),
    ("Connect other programs", "mcp"),
];

pub fn grouped(command: clap::Command) -> clap::Command {
    let heading = command.get_styles().get_header();
    let literal = command.get_styles().get_literal();
    let width = command.get_subcommands().map(|it| it.get_name().len()).max().unwrap_or(0);
    let mut list = String::new();
    for listed in command.get_subcommands() {
        let name = listed.get_name();
        if let Some((title, _)) = GROUPS.iter().find(|(_, first)| *first == name) {
            let _ = writeln!(list, "\n{heading}{title}:{heading:#}");
        }
        let about = listed.get_about().map(ToString::to_string).unwrap_or_default();
        let _ = writeln!(list, "  {literal}{name:width$}{literal:#}  {about}");
    }
    let options = format!("{heading}Options:{heading:#}\n{{options}}{{after-help}}");
    command.help_template(format!(
        "{{about-with-newline}}\n{{usage-heading}} {{usage}}\n{list}\n{options}"
    ))
}
