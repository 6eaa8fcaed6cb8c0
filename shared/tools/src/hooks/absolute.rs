//! Rewrites paths to the user's checkout in a hook's command, so that they point to the worktree.

use withy_policy::Places;

/// Replaces the checkout's path with `$CLAUDE_PROJECT_DIR` wherever a word begins with it.
pub(super) fn to_worktree(command: &str, places: &Places) -> String {
    let spellings = spellings(places);
    let mut mapped = String::new();
    let mut rest = command;
    let mut quote = None;
    loop {
        if mapped.chars().next_back().is_none_or(ends_word)
            && let Some(after) = spellings.iter().find_map(|spelling| after(rest, spelling))
        {
            mapped.push_str(match quote {
                None => "\"$CLAUDE_PROJECT_DIR\"",
                Some('"') => "${CLAUDE_PROJECT_DIR}",
                Some(_) => "'\"$CLAUDE_PROJECT_DIR\"'",
            });
            rest = after;
        }
        let mut characters = rest.chars();
        let Some(next) = characters.next() else { return mapped };
        mapped.push(next);
        match (next, quote) {
            ('\\', None | Some('"')) => mapped.extend(characters.next()),
            ('"' | '\'', None) => quote = Some(next),
            _ if quote == Some(next) => quote = None,
            _ => {}
        }
        rest = characters.as_str();
    }
}

fn spellings(places: &Places) -> Vec<String> {
    let checkout = &places.checkout;
    if checkout.file_name().is_none() {
        return Vec::new();
    }
    let mut all = vec![checkout.display().to_string()];
    if let Some(below) = places.home.as_ref().and_then(|home| checkout.strip_prefix(home).ok()) {
        let homes = ["~", "$HOME", "${HOME}", "\"$HOME\""];
        all.extend(homes.map(|home| format!("{home}/{}", below.display())));
    }
    all.into_iter().flat_map(|plain| [plain.replace(' ', "\\ "), plain]).collect()
}

fn after<'a>(text: &'a str, folder: &str) -> Option<&'a str> {
    text.strip_prefix(folder)
        .filter(|it| it.chars().next().is_none_or(|c| c == '/' || ends_word(c)))
}

fn ends_word(character: char) -> bool {
    character.is_whitespace() || "\"'`;&|<>()=".contains(character)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_checkouts_whole_path_is_mapped_in_any_quoting() {
        let (checkout, home) = ("/u/a b".into(), Some("/u".into()));
        let places = Places { worktree: "/w".into(), checkout, home, is_sandboxed: true };
        for (command, expected) in [
            (r"/u/a\ b/x.sh a", r#""$P"/x.sh a"#),
            (r"cd ~/a\ b;x", r#"cd "$P";x"#),
            (r#"sh "$HOME/a b/x.sh""#, r#"sh "${P}/x.sh""#),
            ("sh '/u/a b/x.sh'", r#"sh ''"$P"'/x.sh'"#),
            ("'/v/u/a b' '/u/a bc' 語\\", "'/v/u/a b' '/u/a bc' 語\\"),
        ] {
            assert_eq!(to_worktree(command, &places).replace("CLAUDE_PROJECT_DIR", "P"), expected);
        }
    }
}
