//! Points a hook's command at the user's copy of a script that it names from the worktree's root.

/// The ways in which a command spells the folder that it starts in.
const HERE: [&str; 9] = [
    "./",
    "$PWD/",
    "${PWD}/",
    "\"$PWD\"/",
    "$(pwd)/",
    "\"$(pwd)\"/",
    "$(git rev-parse --show-toplevel)/",
    "\"$(git rev-parse --show-toplevel)\"/",
    "",
];

/// Puts `$CLAUDE_PROJECT_DIR` before each word that is one of `paths`, or lies below one.
pub(super) fn anchor(command: &str, paths: &[&str]) -> String {
    let (mut anchored, mut rest, mut quote) = (String::new(), command, None);
    loop {
        if anchored.chars().next_back().is_none_or(ends_word)
            && let Some(named) = HERE.iter().find_map(|here| {
                rest.strip_prefix(here).filter(|named| paths.iter().any(|path| begins(named, path)))
            })
        {
            anchored.push_str(match quote {
                None => "\"$CLAUDE_PROJECT_DIR\"/",
                Some('"') => "${CLAUDE_PROJECT_DIR}/",
                Some(_) => "'\"$CLAUDE_PROJECT_DIR\"'/",
            });
            rest = named;
        }
        let mut characters = rest.chars();
        let Some(next) = characters.next() else { return anchored };
        anchored.push(next);
        match (next, quote) {
            ('\\', None | Some('"')) => anchored.extend(characters.next()),
            ('"' | '\'', None) => quote = Some(next),
            _ if quote == Some(next) => quote = None,
            _ => {}
        }
        rest = characters.as_str();
    }
}

fn begins(text: &str, path: &str) -> bool {
    text.strip_prefix(path)
        .is_some_and(|after| after.chars().next().is_none_or(|c| c == '/' || ends_word(c)))
}

fn ends_word(character: char) -> bool {
    character.is_whitespace() || "\"'`;&|<()=".contains(character)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_relative_names_are_anchored_in_any_quoting() {
        for (command, expected) in [
            ("h/x.sh a", r#""$P"/h/x.sh a"#),
            ("cat|sh ./h/x.sh", r#"cat|sh "$P"/h/x.sh"#),
            (r#"sh "$PWD/h/x.sh""#, r#"sh "${P}/h/x.sh""#),
            ("sh 'h/x.sh'", r#"sh ''"$P"'/h/x.sh'"#),
            (r#""$P"/h/x.sh"#, r#""$P"/h/x.sh"#),
            ("sub/h/x.sh h/x.sh.old 語\\", "sub/h/x.sh h/x.sh.old 語\\"),
        ] {
            assert_eq!(anchor(command, &["h/x.sh"]).replace("CLAUDE_PROJECT_DIR", "P"), expected);
        }
    }
}
