//! What can be told of a model by its name, whoever serves it.

use withy_run::settings::price;
use withy_run::{Duty, Effort};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Family {
    /// Each with its version, such as (4, 6).
    Claude((u32, u32)),
    Gpt((u32, u32)),
    Other,
}

/// How hard a model is asked to think.
#[derive(Clone, Copy, Debug, Default)]
pub struct Thinking {
    pub chosen: Option<Effort>,
    /// Whether its agent plans or judges the work of others.
    pub is_senior: bool,
}

impl Family {
    /// Parses a model id. Clouds and routers add prefixes to it, and dots or a date.
    pub fn of(id: &str) -> Self {
        let version = |rest: &str| {
            let mut parts =
                rest.split(['-', '.', '@', ':']).map(|it| it.parse().ok().filter(|it| *it < 100));
            Some((parts.next()??, parts.next().flatten().unwrap_or(0)))
        };
        let claude = id
            .split_once("claude-")
            .and_then(|(_, rest)| version(rest).or_else(|| version(rest.split_once('-')?.1)));
        let gpt = id.split_once("gpt-").and_then(|(_, rest)| version(rest));
        // Azure's name for 3.5 is 35.
        let gpt = gpt.filter(|(major, _)| *major < 30 && !id.contains("-chat"));
        claude.map(Self::Claude).or(gpt.map(Self::Gpt)).unwrap_or(Self::Other)
    }

    pub fn takes_effort(self) -> bool {
        matches!(self, Self::Claude(version) if version >= (4, 6))
            || matches!(self, Self::Gpt((5.., _)))
    }

    pub fn has_patch_tool(self) -> bool {
        matches!(self, Self::Gpt(version) if version >= (5, 1))
    }
}

impl Thinking {
    pub fn new(chosen: Option<Effort>, duty: Duty) -> Self {
        Self { chosen, is_senior: !matches!(duty, Duty::Work | Duty::Subagent) }
    }

    /// The effort to send to model `id`. Unless the user chose one, none is sent to a model that is not known to accept it.
    pub fn effort(self, id: &str) -> Option<Effort> {
        let usual =
            if self.is_senior || id.ends_with("-pro") { Effort::High } else { Effort::Medium };
        match (Family::of(id), self.chosen) {
            (Family::Claude((4, 6)), Some(Effort::Xhigh)) => Some(Effort::High),
            (family, chosen) if family.takes_effort() => chosen.or(Some(usual)),
            (Family::Claude(_) | Family::Gpt(_), _) => None,
            (Family::Other, chosen) => chosen,
        }
    }
}

/// A model's context window from the price table, listed under this provider or under the model's maker.
pub(crate) fn window(provider: &str, id: &str) -> Option<usize> {
    let at_maker = |maker: &str, start: &str| {
        let name = id.get(id.find(start)?..)?.split(['@', ':']).next()?;
        price::window(&format!("{maker}/{name}"))
    };
    price::window(&format!("{provider}/{id}"))
        .or_else(|| at_maker("anthropic", "claude-"))
        .or_else(|| at_maker("openai", "gpt-").filter(|_| Family::of(id) != Family::Other))
}

/// Whether it is one of the large providers' models, and not one that the user serves.
pub fn is_known(provider: &str, id: &str) -> bool {
    window(provider, id).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_family_is_known_under_every_providers_name() {
        for (id, family) in [
            ("claude-sonnet-5-6", Family::Claude((5, 6))),
            ("anthropic/claude-sonnet-5.6", Family::Claude((5, 6))),
            ("us.anthropic.claude-opus-4-8-v1:0", Family::Claude((4, 8))),
            ("claude-opus-4@20250514", Family::Claude((4, 0))),
            ("claude-3-7-sonnet-latest", Family::Claude((3, 7))),
            ("gpt-6.2-sol", Family::Gpt((6, 2))),
            ("gpt-oss-20b", Family::Other),
        ] {
            assert_eq!(Family::of(id), family, "{id}");
        }
    }
}
