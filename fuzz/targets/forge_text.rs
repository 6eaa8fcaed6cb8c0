//! No text on a forge can come out of hiding, disturb withy's marks or pass for the forge's address, and no text of an
//! agent's becomes markup there.
#![no_main]

use std::hint::black_box;
use std::sync::LazyLock;

use libfuzzer_sys::fuzz_target;
use pulldown_cmark::{Event, Parser, Tag};
use withy_config::ForgeSettings;
use withy_forge::marks::{Description, Note, stamped};
use withy_forge::text::{mentions, up_to_failure, visible, without_hidden};
use withy_forge::{Forge, Proposal, is_signed};
use withy_run::{markdown, words};

/// It only reads addresses, and is never called.
static FORGE: LazyLock<Forge> = LazyLock::new(|| {
    let client =
        withy_model::client_builder().tls_certs_only([]).build().expect("it needs no file");
    let settings =
        ForgeSettings { url: "https://forge.test/git".into(), ..ForgeSettings::github() };
    Forge::new(settings, client).expect("the address is valid")
});

fuzz_target!(|input: &[u8]| check(&String::from_utf8_lossy(input)));

fn check(text: &str) {
    comment(text);
    marks(text);
    address(text);
    black_box(up_to_failure(text));
    assert!(!is_signed("secret", text, text.as_bytes()));
}

fn comment(text: &str) {
    let shown = visible(text);
    assert_eq!(without_hidden(&shown), shown);
    if !text.contains("-->") {
        assert_eq!(visible(&format!("<!-- {text}")), "");
    }
    black_box(mentions(text, "withy"));

    let plain = words::plain(text);
    assert!(!mentions(&words::quote(&plain), "withy"));
    let escaped = markdown::escape(&plain);
    for event in Parser::new(&escaped) {
        let is_markup = matches!(
            event,
            Event::Html(_)
                | Event::InlineHtml(_)
                | Event::Start(Tag::Link { .. } | Tag::Image { .. })
        );
        assert!(!is_markup, "{event:?} in {escaped:?}");
    }
}

fn marks(text: &str) {
    black_box((Note::of(text), Description::of(text).map(|it| it.is_edited())));
    let note = Note { answers: vec![text.to_owned()], round: None };
    assert_eq!(Note::of(&note.after(text)), Some(note));

    // A report is disarmed in this way before it is stamped.
    let text = text.replace("<!-- withy", "<!--\u{200b} withy");
    let first = Proposal { title: text.clone(), body: text.clone(), is_draft: true };
    let second = Proposal { title: "Two".into(), body: format!("Two. {text}"), is_draft: false };
    let surround = |own: Proposal| Proposal { body: format!("{text}{}{text}", own.body), ..own };
    let now = surround(stamped("one", &first));
    let found = Description::of(&now.body).expect("withy's part is found");
    assert!(found.run() == "one" && !found.is_edited());
    assert_eq!(found.updated(&now, "two", &second), surround(stamped("two", &second)));
}

fn address(text: &str) {
    let of_page = FORGE.page_at(text).map(|(path, _)| path);
    for path in [FORGE.repository_at(text), of_page].into_iter().flatten() {
        // It goes into the path of each call.
        assert!(path.split('/').count() == 2 && !path.contains(['?', '#', ' ', '\n']), "{path:?}");
    }
    for other in [format!("https://other.test/{text}"), format!("git@other.test:{text}")] {
        assert_eq!((FORGE.repository_at(&other), FORGE.page_at(&other)), (None, None));
    }
    let page = FORGE.page_at(&format!("https://forge.test/git/acme/shop/issues/7#{text}"));
    assert_eq!(page, Some(("acme/shop".to_owned(), 7)));
}
