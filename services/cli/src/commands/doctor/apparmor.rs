//! The command that lets withy use user namespaces where AppArmor restricts them.

use std::fs;
use std::path::Path;

use withy_sandbox::quoted;

const PROFILE: &str = include_str!("../../../../../deploy/apparmor");
const USUAL_PATH: &str = "/usr/local/bin/withy";
const SWITCH: &str = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns";
const INSTALLED: &str = "/etc/apparmor.d/withy";

/// How to lift the restriction, or `None` if this machine does not have it.
pub fn advice(program: &Path) -> Option<String> {
    fs::read_to_string(SWITCH).ok().filter(|value| value.trim() == "1")?;
    Some(format!(
        "AppArmor stops withy from using user namespaces, which make jobs faster and better isolated. To allow \
         them:\n{} | sudo tee {INSTALLED} >/dev/null && sudo apparmor_parser -r {INSTALLED}",
        print_profile(program.to_str()?)
    ))
}

fn print_profile(program: &str) -> String {
    // AppArmor reads a profile's path as a glob, so special characters are escaped.
    let literal = |c: char| r#"\"*?[]{}^@,"#.contains(c).then_some('\\').into_iter().chain([c]);
    let profile =
        PROFILE.replace(USUAL_PATH, &String::from_iter(program.chars().flat_map(literal)));
    let lines = profile.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    format!("printf '%s\\n' {}", quoted(&Vec::from_iter(lines)))
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn a_shell_prints_the_profile_for_this_program_and_no_other() {
        let script = print_profile("/home/o'neil/a *$x/withy");
        let printed = Command::new("sh").args(["-c", &script]).output().unwrap().stdout;
        let profile = r#"profile withy "/home/o'neil/a \*$x/withy" flags=(unconfined) {"#;
        assert_eq!(printed, format!("abi <abi/4.0>,\n{profile}\n  userns,\n}}\n").as_bytes());
    }
}
