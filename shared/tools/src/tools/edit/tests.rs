use super::{EditError, nearest::Nearest, replace::Replacement};

fn edit(content: impl AsRef<[u8]>, old: &str, new: &str) -> Result<Vec<u8>, EditError> {
    Ok(Replacement::new(old, new)?.once(content.as_ref())?.content)
}

#[test]
fn new_lines_follow_their_neighbours_and_quoted_lines_keep_their_endings() {
    for (before, old, new, after) in [
        ("one\r\ntwo\r\nthree\r\n", "one\ntwo", "1\n2", "1\r\n2\r\nthree\r\n"),
        ("one\ntwo\n", "one\r\ntwo", "1\r\n2", "1\n2\n"),
        ("a\nb\r\nc\n", "b", "b\nnew", "a\nb\r\nnew\r\nc\n"),
        ("a\r\nb\nc\r\n", "b", "new\nb", "a\r\nnew\nb\nc\r\n"),
        ("a\r\nb\nc\r\nd\n", "a\nb\nc\nd\n", "new\na\nb\nC\nd\n", "new\r\na\r\nb\nC\r\nd\n"),
        ("a\r\nb\nc\r\nd\n", "a\nb\nc\nd", "a\nc\nd", "a\r\nc\r\nd\n"),
        ("a\r\nb", "b", "b\nc", "a\r\nb\r\nc"),
        ("a\r\nb\r\n", "\nb", "", "a\r\n"),
        ("a", "a", "a\nb", "a\nb"),
        ("a\rb\r", "b", "c", "a\rc\r"),
        ("all:\n\tcc a\n", "\tcc a", "\tcc b\n\tcc c", "all:\n\tcc b\n\tcc c\n"),
    ] {
        assert_eq!(String::from_utf8(edit(before, old, new).unwrap()).unwrap(), after);
    }
}

#[test]
fn a_bom_and_bytes_that_are_not_utf8_survive() {
    let edited = edit(b"\xEF\xBB\xBFold caf\xE9\0\r\nend", "old", "né");
    assert_eq!(edited.unwrap(), b"\xEF\xBB\xBFn\xC3\xA9 caf\xE9\0\r\nend");
    let miss = edit(b"the caf\xE9 is open", "the caf\u{FFFD} is open", "x").unwrap_err();
    assert!(miss.to_string().contains("not UTF-8"), "{miss}");
}

#[test]
fn an_unclear_or_pointless_edit_is_refused() {
    assert_eq!(edit("a", "", "b"), Err(EditError::Empty));
    assert_eq!(edit("a\n", "a\n", "a\r\n"), Err(EditError::Identical));
    let at = |places: &str| Err(EditError::NotUnique(places.into()));
    assert_eq!(edit("a\nb\na\r\nb", "a\nb", "c"), at("2 places (lines 1, 3)"));
    assert_eq!(edit("}\n}\n}\n", "}\n}", "c"), at("2 places (lines 1, 2)"));
}

#[test]
fn replacing_everywhere_follows_each_place_and_is_bounded() {
    let edited = Replacement::new("a", "a\nb").unwrap().everywhere(b"a\r\na\n").unwrap();
    assert_eq!(edited.content, b"a\r\nb\r\na\nb\n");
    let blown_up =
        Replacement::new("a", &"b".repeat(1 << 20)).unwrap().everywhere(&[b'a'; 100_000]);
    assert_eq!(blown_up.err(), Some(EditError::TooLarge));
}

#[test]
fn a_miss_shows_the_nearest_text() {
    let makefile = "# Build.\nall: main.c\n\tcc -o app main.c\n\nclean:\n\trm -f app\n";
    let nearest = |old| match edit(makefile, old, "x") {
        Err(EditError::NotFound(nearest)) => nearest,
        other => panic!("{other:?}"),
    };
    let recipe = "2\tall: main.c\n3\t\tcc -o app main.c";
    assert_eq!(nearest("all: main.c\n    cc -o app"), Nearest::SameButForWhitespace(recipe.into()));
    assert_eq!(nearest("all: main.c\n\tgcc -o app main.c\n"), Nearest::Similar(recipe.into()));
    assert_eq!(nearest("zzzz"), Nearest::Nothing);
    assert_eq!(nearest(" \n "), Nearest::Nothing);
}

#[test]
fn bytes_outside_the_match_never_change() {
    const TEXT: [&str; 9] = ["a", "b", " ", "\t", "\n", "\n", "é", "🌿", "\0"];
    const NOISE: [&[u8]; 8] =
        [b"a", b"\n", b"\r\n", b"\r", b"\t", b"\xFF", b"\xEF\xBB\xBF", b"\xF0\x9F"];
    for seed in 0..3_000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut text = || -> String {
            (0..random.usize(..12)).map(|_| random.choice(TEXT).unwrap()).collect()
        };
        // The brackets occur nowhere else, so the match is known without searching for it.
        let (old, new) = (format!("<{}>{}", text(), text()), text());
        let mut noise = || -> Vec<u8> {
            (0..random.usize(..12)).flat_map(|_| random.choice(NOISE).unwrap()).copied().collect()
        };
        let (before, after) = (noise(), noise());
        let stored: String = old
            .chars()
            .map(|c| if c == '\n' && random.bool() { "\r\n".into() } else { c.to_string() })
            .collect();
        let content = [&before, stored.as_bytes(), &after].concat();

        let edited = edit(&content, &old, &new).unwrap();
        let middle = edited.strip_prefix(&*before).and_then(|rest| rest.strip_suffix(&*after));
        let middle = str::from_utf8(middle.unwrap_or_else(|| panic!("seed {seed}"))).unwrap();
        assert_eq!(middle.replace("\r\n", "\n"), new, "seed {seed}");
        assert!(content.contains(&b'\r') || !middle.contains('\r'), "seed {seed}");
        // The not-found path must cope with the same bytes.
        assert!(matches!(edit(&content, &format!("{old}?"), &new), Err(EditError::NotFound(_))));
    }
}
