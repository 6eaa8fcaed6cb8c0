//! Notes as list items. Whatever else a person writes in a file becomes a pinned note, so that none of it is lost.

use jiff::civil::Date;

use crate::{Note, Tier};

const OPEN: &str = "<!-- withy ";
const CLOSE: &str = " -->";
/// The end of withy's own comment on a note. The brace tells it apart from a person's comment.
const END: &str = "} -->";
/// Marks the lines that withy regenerates on every save, so that they are not read as notes.
pub const GENERATED: &str = "<!-- generated -->";

pub fn item(note: &Note) -> String {
    let facts = serde_json::to_string(&Note { text: String::new(), ..note.clone() })
        .expect("a note is plain data");
    // After several lines of text, the comment gets its own line, so that it can't break a closing code fence.
    let gap = if note.text.contains('\n') { "\n  " } else { " " };
    format!(
        "- {}{gap}{OPEN}{}{CLOSE}\n",
        note.text.replace('\n', "\n  "),
        facts.replace('>', "\\u003e")
    )
}

/// Parses a file's notes. Text without withy's comment gets `tier` and `topic`. A person's heading and all under it are one note,
/// since a heading like "Never do these" is part of what each line says.
pub fn read(text: &str, topic: &str, tier: Tier, today: Date) -> Vec<Note> {
    let mut blocks = Vec::<String>::new();
    let mut is_open = false;
    let mut is_section = false;
    let mut is_fenced = false;
    for line in text.lines() {
        let bullet = ["- ", "* ", "+ "].iter().find_map(|mark| line.strip_prefix(mark));
        let is_heading = line.starts_with('#') && line.trim_start_matches('#').starts_with(' ');
        let is_known = bullet.is_some() && line.contains(OPEN);
        let goes_on = is_fenced
            || line.starts_with([' ', '\t'])
            || !is_heading && (is_section || is_open && bullet.is_none());
        match blocks.last_mut().filter(|block| !block.trim_end().ends_with(END)) {
            _ if line.trim_end().ends_with(GENERATED) => {
                (is_open, is_section, is_fenced) = (false, false, false)
            }
            Some(block) if goes_on && !is_known => {
                block.extend([
                    "\n",
                    line.strip_prefix("  ").filter(|_| !is_section).unwrap_or(line),
                ]);
                is_open = !line.trim().is_empty();
            }
            _ if line.trim_matches([' ', '\t', '-']).is_empty() => is_open = false,
            _ => {
                blocks.push(bullet.unwrap_or(line).to_owned());
                is_open = true;
                is_section = is_heading;
                is_fenced = false;
            }
        }
        is_fenced ^= bullet.unwrap_or(line).trim_start().starts_with("```");
        // A fence that an agent has left open ends with its note.
        is_fenced &= !line.contains(OPEN);
    }
    blocks
        .iter()
        .map(|block| note(block, topic, tier, today))
        .filter(|note| !note.text.is_empty())
        .collect()
}

fn note(block: &str, topic: &str, tier: Tier, today: Date) -> Note {
    let Some((before, (facts, after))) =
        block.rsplit_once(OPEN).and_then(|(before, rest)| Some((before, rest.split_once(CLOSE)?)))
    else {
        return Note { is_filed: !topic.is_empty(), ..Note::new(block, tier, today) }.about(topic);
    };
    let written = Note::new(&format!("{}{after}", before.trim_end()), tier, today).about(topic);
    match serde_json::from_str::<Note>(facts) {
        Ok(known) => Note { text: written.text, ..known.clone() }.about(&known.topic),
        // The comment is damaged. The note was an agent's, so an editing mistake must not pin it.
        Err(_) => Note { tier: tier.max(Tier::Note), ..written },
    }
}
