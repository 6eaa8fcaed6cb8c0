//! Reads the frontmatter of a Markdown file as its author meant it.
//!
//! Many real files are not valid YAML: a description has `: ` in it, or spills over unindented lines. So this reads
//! lines, of which only one with a known key starts a field, and takes a value as text or as a flat list.

use std::ops::Range;

pub struct Document<'a> {
    pub fields: Vec<Field<'a>>,
    pub body: &'a str,
}

pub struct Field<'a> {
    /// One of the known keys, or else empty.
    pub key: &'static str,
    /// The key as it was written, and where.
    pub name: &'a str,
    pub span: Range<usize>,
    /// The rest of the key's line.
    first: &'a str,
    rest: Vec<&'a str>,
}

/// Parses the frontmatter. `None` if `text` has none, and an error if it is never closed. The value of the key named by `prose`
/// may hold anything but a known key.
pub fn parse<'a>(
    text: &'a str,
    keys: &[&'static str],
    prose: &str,
) -> Result<Option<Document<'a>>, ()> {
    let mut offset = 0;
    let mut lines = text.split_inclusive('\n').map(|line| {
        offset += line.len();
        (offset - line.len(), line)
    });
    if lines.find(|(_, line)| !line.trim().is_empty()).is_none_or(|(_, line)| line.trim() != "---")
    {
        return Ok(None);
    }
    let mut fields = Vec::<Field<'_>>::new();
    let mut margin = 0;
    for (start, line) in lines {
        let indent = line.len() - line.trim_start().len();
        let is_nested = fields.last().is_some_and(|field| indent > margin && field.nests(indent));
        if line.trim() == "---" && !is_nested {
            return Ok(Some(Document {
                fields,
                body: text.get(start + line.len()..).unwrap_or_default().trim(),
            }));
        }
        let in_prose = fields.last().is_some_and(|field| field.key == prose);
        let opened = Field::open(line, start, keys).filter(|field| match field.key {
            "" => indent <= margin && (!in_prose || field.resembles(keys).is_some()),
            _ => !is_nested,
        });
        match (opened, fields.last_mut()) {
            (Some(field), _) => {
                margin = indent;
                fields.push(field);
            }
            (None, Some(field)) => field.rest.push(line.trim_end()),
            (None, None) => {}
        }
    }
    Err(())
}

impl<'a> Document<'a> {
    pub fn all(&self, key: &str) -> impl Iterator<Item = &Field<'a>> {
        self.fields.iter().filter(move |field| field.key == key)
    }

    /// The value of `key`, unless it is missing or blank.
    pub fn text(&self, key: &str) -> Option<String> {
        self.all(key).next().map(Field::text).filter(|text| !text.is_empty())
    }
}

impl<'a> Field<'a> {
    /// The value on one line, without its quotes.
    pub fn text(&self) -> String {
        let joined = self.lines().collect::<Vec<_>>().join(" ");
        unquoted(&joined).replace("\\n", " ").replace("\\\"", "\"")
    }

    /// The items of `[a, b]`, of `a, b` or of `- a` lines. Gives nothing if brackets or quotes don't match.
    pub fn list(&self) -> Option<Vec<String>> {
        let lines = self.lines().map(|line| line.strip_prefix('-').unwrap_or(line).trim());
        let joined = lines.collect::<Vec<_>>().join(",");
        let inner = match joined.strip_prefix('[') {
            Some(rest) => rest.strip_suffix(']')?,
            None if joined.matches(QUOTES).count() == 2 => unquoted(&joined),
            None => &joined,
        };
        let items = split_outside_brackets(inner, |c| matches!(c, ',' | '，' | '、'))?
            .into_iter()
            .map(unquoted);
        items
            .map(|item| {
                (!item.starts_with(QUOTES) && !item.ends_with(QUOTES)).then(|| item.to_owned())
            })
            .collect()
    }

    /// The known key that this field's unknown name is a likely typo of.
    pub fn resembles(&self, keys: &[&'static str]) -> Option<&'static str> {
        let name = normal(self.name);
        keys.iter().copied().find(|key| strsim::osa_distance(&normal(key), &name) == 1)
    }

    fn open(line: &'a str, start: usize, keys: &[&'static str]) -> Option<Self> {
        let (name, first) = line.split_once([':', '：', '='])?;
        let span = start..start + line.trim_end().len();
        let name = unquoted(name);
        let is_word = name.starts_with(char::is_alphabetic)
            && name.chars().all(|c| c.is_alphanumeric() || "_-".contains(c));
        let key = keys.iter().copied().find(|key| normal(key) == normal(name)).unwrap_or_default();
        (is_word || !key.is_empty()).then(|| Self {
            key,
            name,
            span,
            first: first.trim(),
            rest: Vec::new(),
        })
    }

    /// Whether a line that is indented this far belongs to the value, whatever it says.
    fn nests(&self, indent: usize) -> bool {
        let own = self
            .rest
            .iter()
            .find(|line| !line.is_empty())
            .map(|line| line.len() - line.trim_start().len());
        (self.first.is_empty() || self.is_block()) && own.is_none_or(|own| indent >= own)
    }

    fn is_block(&self) -> bool {
        matches!(self.first, "|" | "|-" | "|+" | ">" | ">-" | ">+")
    }

    fn lines(&self) -> impl Iterator<Item = &'a str> {
        let first = Some(self.first).filter(|_| !self.is_block());
        let uncommented = |line: &'a str| match line.trim() {
            line if line.starts_with('#') => "",
            line if line.starts_with(QUOTES) && line.ends_with(QUOTES) => line,
            line => line.split(" #").next().unwrap_or(line).trim_end(),
        };
        first
            .into_iter()
            .chain(self.rest.iter().copied())
            .map(uncommented)
            .filter(|line| !line.is_empty())
    }
}

const QUOTES: [char; 6] = ['"', '\'', '“', '”', '‘', '’'];

/// The parts that are not blank. Gives nothing if the brackets don't match.
pub fn split_outside_brackets(
    text: &str,
    is_separator: impl Fn(char) -> bool,
) -> Option<Vec<&str>> {
    let mut depth = 0_i32;
    let mut is_broken = false;
    let parts = text.split(|c| {
        depth += i32::from("([{".contains(c)) - i32::from(")]}".contains(c));
        is_broken |= depth < 0;
        depth == 0 && is_separator(c)
    });
    let parts = parts.map(str::trim).filter(|part| !part.is_empty()).collect();
    (depth == 0 && !is_broken).then_some(parts)
}

fn unquoted(text: &str) -> &str {
    let text = text.trim();
    text.strip_prefix(QUOTES).and_then(|rest| rest.strip_suffix(QUOTES)).unwrap_or(text).trim()
}

/// `maxTurns`, `max-turns` and `max_turns` are one key.
fn normal(key: &str) -> String {
    key.replace(['-', '_', ' '], "").to_lowercase()
}
