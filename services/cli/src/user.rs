//! Shows a checkout's questions and warnings to the person at the terminal.

use std::path::Path;

use withy_checkout::{Notice, Offer, Question, User, Warning};
use withy_client::clean::spell_out;
use withy_config::{PROJECT_CONFIG, Privilege, Suggestion};

use crate::render::{self, words};
use crate::terminal::{self, Page, Tone, keyboard};

/// A longer trust question could push what matters off the screen, so it is declined without a prompt.
const MAX_SHOWN_LINES: usize = 100;
const MAX_SHOWN_BYTES: usize = 8000;
/// There can be hundreds of allow rules or scripts, so only this many are shown.
const SHOWN_OF_MANY: usize = 10;

pub struct AtTerminal;

impl User for AtTerminal {
    fn agrees(&self, question: Question<'_>) -> bool {
        if !keyboard::can_ask() || matches!(question, Question::Trust { asked, .. } if !fits(asked))
        {
            return false;
        }
        terminal::note(|page| render_question(page, &question));
        match keyboard::answer().as_deref() {
            Some("") => matches!(question, Question::UseSuggestion(_)),
            answer => matches!(answer, Some("y" | "yes")),
        }
    }

    fn warn(&self, warning: &Warning) {
        terminal::warn(warning);
    }

    fn tell(&self, notice: Notice<'_>) {
        terminal::note(|page| match notice {
            Notice::UsingSuggestion(found) => {
                suggestion(page, found);
                page.end();
            }
            Notice::CheckingMerge => page
                .line(Tone::Plain, "Your branch has moved, so the merged tree is checked first."),
        });
    }
}

fn render_question(page: &mut Page, question: &Question<'_>) {
    match question {
        Question::Trust { root, asked, scripts } => trust_question(page, root, asked, scripts),
        Question::SandboxGaps(gaps) => {
            page.line(Tone::Strong, "This kernel leaves gaps in the sandbox:");
            gaps.iter().for_each(|gap| page.line(Tone::Plain, &format!("  {gap}")));
            page.put(Tone::Strong, "Run with these gaps, now and in future? [y/N] ");
        }
        Question::UseSuggestion(found) => {
            suggestion(page, found);
            page.put(Tone::Strong, "Use them for this run? [Y/n] ");
        }
        Question::UseAgent(Offer { name, login }) => {
            page.line(Tone::Plain, &format!("No API key is set, but `{name}` is installed."));
            if *login {
                let risk = "It would use your sign-in, and its commands could read and change the folder that holds it.";
                page.line(Tone::Plain, risk);
            }
            page.put(Tone::Strong, "Have it do the work? [y/N] ");
        }
    }
}

fn suggestion(page: &mut Page, found: &Suggestion) {
    let lead =
        format!("There is no {PROJECT_CONFIG}. Judging by its files, this repository needs:");
    page.line(Tone::Plain, &lead);
    render::settings::suggestion(page, found);
    page.line(
        Tone::Faint,
        "`withy init` saves these settings, and --check sets a different check.",
    );
}

fn fits(asked: &[Privilege]) -> bool {
    let lines = Vec::from_iter(asked.iter().flat_map(|asked| shown(asked).0));
    lines.len() <= MAX_SHOWN_LINES && lines.concat().len() <= MAX_SHOWN_BYTES
}

/// The lines of a value that the question shows, and how many it leaves out.
fn shown(asked: &Privilege) -> (Vec<&str>, usize) {
    let mut lines: Vec<_> = asked.value.trim_end_matches('\n').split('\n').collect();
    let count = lines.len();
    if asked.is_allow_rules() && count > SHOWN_OF_MANY {
        // The shortest rules tend to allow the most.
        lines.sort_by_key(|rule| rule.len());
        lines.truncate(SHOWN_OF_MANY);
    }
    let left_out = count - lines.len();
    (lines, left_out)
}

fn trust_question(page: &mut Page, root: &Path, asked: &[Privilege], scripts: &[&Path]) {
    page.line(Tone::Strong, &format!("The repository at {} asks withy to:", root.display()));
    for privilege @ Privilege { file, setting, effect, .. } in asked {
        page.gap();
        page.put(Tone::Plain, &format!("  {effect} "));
        page.line(Tone::Faint, &format!("({setting} in {file})"));
        let (lines, left_out) = shown(privilege);
        for line in lines {
            page.put(Tone::Faint, "  | ").line(Tone::Accent, &spell_out(line));
        }
        if left_out > 0 {
            page.line(Tone::Warning, &format!("  ... and {left_out} more: read them in {file}"));
        }
    }
    let scripts: Vec<_> = scripts.iter().map(|it| spell_out(&it.to_string_lossy())).collect();
    if !scripts.is_empty() {
        page.gap();
        let scripts = words::list(&scripts, SHOWN_OF_MANY);
        page.line(Tone::Plain, &format!("  The hooks come with these files: {scripts}"));
    }
    page.gap();
    page.put(Tone::Strong, "Trust it? If not, withy continues without these settings. [y/N] ");
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_question_hides_nothing_of_a_command() {
        let value = "echo 'é'\x1b]0;; touch hidden\x07\rfine\u{202e}\nTrust it?".to_owned();
        let asked =
            [Privilege { file: "a.toml".into(), setting: "up".into(), effect: "run this", value }];
        insta::assert_snapshot!(Page::sample(80, |page| trust_question(page, Path::new("/r"), &asked, &[])), @r"
        The repository at /r asks withy to:

          run this (up in a.toml)
          | echo 'é'\u{1b}]0;; touch hidden\u{7}\rfine\u{202e}
          | Trust it?

        Trust it? If not, withy continues without these settings. [y/N]
        ");
    }
}
