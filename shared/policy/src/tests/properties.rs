use std::path::Path;

use fastrand::Rng;

use super::*;
use crate::Effect::{Allow, Deny};
use crate::{Redactor, wildcard};

fn pick<'a>(rng: &mut Rng, items: &[&'a str]) -> &'a str {
    items[rng.usize(..items.len())]
}

fn text(rng: &mut Rng, pieces: &[&str], most: usize) -> String {
    (0..rng.usize(..=most)).map(|_| pick(rng, pieces)).collect()
}

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', "'\\''"))
}

/// Shell text that runs the simple command, among other things.
#[rustfmt::skip]
fn bury(rng: &mut Rng, command: &str) -> String {
    let mut script = command.to_owned();
    for _ in 0..rng.usize(1..4) {
        let wrappers = [
            "env ", "env -i A=1 ", "timeout -k 1 5 ", "nice -n 3 ", "nohup ", "stdbuf -oL ", "setsid ", "xargs -n 1 ",
            "/usr/bin/env -- ",
        ];
        script = pick(rng, &["", "A=1 ", "command ", "exec ", "time "]).to_owned() + &text(rng, &wrappers, 2) + &script;
        for _ in 0..rng.usize(..3) {
            let forms = [
                "true && @", "@ || true", "ls; @", "ls\n@", "ls | @", "ls & @", "( @ )", "{ @; }", "echo $( @ )",
                "echo \"a $( @ )\"", "cat <( @ )", "if true; then @; fi", "for x in 1; do @; done", "f() { @; }",
                "while @; do ls; done", "@ 2>/dev/null",
            ];
            script = pick(rng, &forms).replace('@', &script);
        }
        script = format!("{} {}", pick(rng, &["sh -c", "bash -lc", "/bin/sh -ec"]), quoted(&script));
    }
    format!("eval {}", quoted(&script))
}

#[test]
fn denied_command_stays_denied_however_it_is_wrapped() {
    let rules = rules(&[(Deny, "Bash(touch *)"), (Allow, "Bash")]);
    let mut rng = Rng::with_seed(1);
    for _ in 0..300 {
        let command =
            pick(&mut rng, &["touch a", "/usr/bin/touch a", "\\touch", "to\"uc\"h 'a b'"]);
        assert_commands(&rules, &places(), Deny, &[&bury(&mut rng, command)]);
        assert_commands(&rules, &places(), Allow, &[&bury(&mut rng, "echo touch a")]);
    }
}

#[test]
fn quoted_text_is_never_a_command() {
    let rules = asking(&[(Deny, "Bash(touch *)"), (Allow, "Bash(echo *)"), (Allow, "Bash(cat)")]);
    let mut rng = Rng::with_seed(2);
    for _ in 0..300 {
        let script = bury(&mut rng, "touch a");
        let escaped = script.replace('\\', "\\\\").replace('"', "\\\"").replace('$', "\\$");
        let forms = [
            format!("echo {}", quoted(&script)),
            format!("echo \"{escaped}\""),
            format!("cat <<'E'\n{script}\nE"),
        ];
        assert_commands(&rules, &places(), Allow, &forms.each_ref().map(String::as_str));
    }
}

#[test]
fn wildcards_agree_with_regular_expressions() {
    let mut rng = Rng::with_seed(3);
    for _ in 0..200 {
        let pattern = text(&mut rng, &["a", "é", " ", "*"], 6);
        let regex = regex::Regex::new(&format!("^{}$", pattern.replace('*', "[aé ]*"))).unwrap();
        for _ in 0..20 {
            let text = text(&mut rng, &["a", "é", " "], 6);
            assert_eq!(
                wildcard::matches(&pattern, &text),
                regex.is_match(&text),
                "{pattern:?} {text:?}"
            );
        }
    }
}

#[test]
fn a_hidden_file_is_denied_under_every_spelling() {
    let mut rng = Rng::with_seed(4);
    for _ in 0..300 {
        let pattern = pick(&mut rng, &["", "./", "/", "~/project/"]).to_owned()
            + &text(&mut rng, &["a/", "b/", "*/", "**/"], 2)
            + pick(&mut rng, &["a", "b", "*", "**", "a/"]);
        let rules = rules(&[(Deny, &format!("Read({pattern})"))]);
        let file = text(&mut rng, &["a/", "b/"], 3) + pick(&mut rng, &["a", "b"]);
        let spelling = file.replace('/', pick(&mut rng, &["//", "/./", "/x/../"]));
        let effect = rules
            .decide(&Request::Read { tool: "Read", path: Path::new(&spelling) }, &places())
            .effect;
        let is_hidden =
            rules.hiding(Path::new(&file), &places()).is_some() || rules.hides_tool("Read");
        assert_eq!(effect == Deny, is_hidden, "{pattern} {spelling}");
    }
}

#[test]
fn any_text_gets_a_decision_on_one_line() {
    #[rustfmt::skip]
    let pieces = [
        "'", "\"", "`", "$(", "${", "$((", "(", ")", "{", "}", "[", "]", "<<", "<<-", "E", "\n", " ", "\\", "|", "&", ";",
        ">", "<", "é", "\u{10ffff}", "\0", "*", "=", "-", "/", "..", "~", "env ", "sh -c ", "find -exec ", "git ", "cd ",
        "rm -r ", "xargs ", "time ", "case ", "1",
    ];
    let mut rng = Rng::with_seed(5);
    let mut texts: Vec<_> = (0..1000).map(|_| text(&mut rng, &pieces, 30)).collect();
    texts.extend(
        (0..300).map(|_| String::from_utf8_lossy(&[0; 60].map(|_| rng.u8(..))).into_owned()),
    );
    texts.extend(
        ["(", "$(", "a && ", "eval ", "cat <<E ", "a | ", "cd a;"].map(|piece| piece.repeat(1000)),
    );
    texts.extend((1000..1030).map(|length| format!("cat <<{0}\nx\n{0}", "E".repeat(length))));
    let rules = rules(&[(Deny, "Bash(touch *)"), (Deny, "Read(a)")]);
    for text in texts {
        for request in
            [Request::Bash(&text), Request::Edit { tool: "Edit", path: Path::new(&text) }]
        {
            assert!(!rules.decide(&request, &places()).why.contains(char::is_control), "{text:?}");
        }
        for tool in ["Bash", "Read"].into_iter().filter(|_| text.len() < 200) {
            let text = format!("{tool}({text})");
            let parsed = Rule::parse(Deny, &text, Source { name: String::new(), anchor: None });
            assert!(parsed.map_or(true, |rule| rule.text() == text));
        }
        assert_eq!(Redactor::default().redact(&text), text);
    }
}
