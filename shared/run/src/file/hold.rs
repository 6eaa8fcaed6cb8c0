//! Holds a project that is not trusted to the user's own models and limits.

use std::fmt::Display;

use humantime::format_duration;

use super::layers::{Layers, NamedModel};
use super::table::Table;
use super::trust::Asked;
use crate::{Budget, PlanError};

const SENDS: &str = "send your code and prompts to";

/// The layers with only those of the models and limits of `config` that narrow `own`, and what the others ask for.
pub(super) fn hold(own: &Layers, config: &Table<'_>) -> Result<(Layers, Vec<Asked>), PlanError> {
    let (mut new, mut held) = (own.clone(), Held::default());
    new.apply_models_and_limits(config)?;
    held.models(&mut new, own);
    held.limits(&mut new, own);
    held.budget(&mut new, own);
    Ok((new, held.0))
}

#[derive(Default)]
struct Held(Vec<Asked>);

impl Held {
    fn models(&mut self, new: &mut Layers, own: &Layers) {
        let (staff, mine) = (&mut new.staff, &own.staff);
        for (setting, model, own) in [
            ("model", &mut new.model, &own.model),
            ("supervisor_model", &mut staff.supervisor_model, &mine.supervisor_model),
            ("review", &mut staff.review.model, &mine.review.model),
        ] {
            let other = model.as_ref().filter(|model| is_other(model, own.as_ref()));
            self.ask(setting, SENDS, other.map(|model| &model.name));
            model.clone_from(own);
        }
        let aliases = staff.aliases.iter();
        let aliases = aliases.filter(|(word, model)| is_other(model, mine.aliases.get(*word)));
        let lines = aliases.map(|(word, model)| format!("{word} = {}", model.name));
        self.ask_for_all("models", "give roles these models", lines);
        staff.aliases.clone_from(&mine.aliases);

        let (fallback, known) = (&mut new.settings.fallback, &own.settings.fallback);
        let others = fallback.iter().filter(|model| !known.contains(model));
        if self.ask_for_all("fallback", SENDS, others) {
            fallback.clone_from(known);
        }

        let [agent, my_agent] = [&staff.agent, &mine.agent].map(|it| it.as_ref().map(|it| &it.0));
        let other = (agent != my_agent).then(|| agent.cloned().unwrap_or_default());
        self.ask("agent", "have the tasks done by", other);
        staff.agent.clone_from(&mine.agent);

        let turns_off = mine.review.is_on && !staff.review.is_on;
        self.ask("review", "turn off the review that you ask for", turns_off.then_some(false));
        staff.review.is_on |= mine.review.is_on;
    }

    fn limits(&mut self, new: &mut Layers, own: &Layers) {
        let (settings, mine) = (&mut new.settings, &own.settings);
        // Every field is named, so that a new limit can't be left out.
        let crate::Limits {
            max_turns,
            timeout,
            repairs,
            summary_chars,
            max_file_mib,
            max_new_files,
            max_subagents,
            subagent_depth,
            context_tokens,
        } = &mut settings.limits;
        let most = mine.limits;
        self.cap("limits.max_turns", max_turns, most.max_turns);
        self.cap("limits.repairs", repairs, most.repairs);
        self.cap("limits.summary_chars", summary_chars, most.summary_chars);
        self.cap("limits.max_file_mib", max_file_mib, most.max_file_mib);
        self.cap("limits.max_new_files", max_new_files, most.max_new_files);
        self.cap("limits.max_subagents", max_subagents, most.max_subagents);
        self.cap("limits.subagent_depth", subagent_depth, most.subagent_depth);
        self.cap("parallel", &mut settings.parallel, mine.parallel);
        self.cap("check_retries", &mut settings.check_retries, mine.check_retries);
        // Where the user has set none, what holds depends on the model or on the kind of run, and may be lower.
        self.optional("limits.context_tokens", context_tokens, most.context_tokens);
        self.optional("limits.replans", &mut new.staff.replans, own.staff.replans);

        if self
            .raise("limits.timeout", (*timeout > most.timeout).then(|| format_duration(*timeout)))
        {
            *timeout = most.timeout;
        }
        let longer = new.check_timeout.filter(|it| *it > own.check_timeout.unwrap_or(most.timeout));
        if self.raise("check_timeout", longer.map(format_duration)) {
            new.check_timeout = own.check_timeout;
        }
        // The order of patterns counts, so only an empty list is sure to keep less.
        let kept = &mut settings.keep_in_checks;
        let others = kept.iter().filter(|_| *kept != mine.keep_in_checks);
        let effect =
            "keep these folders between checks, which can then pass what a fresh clone would not";
        if self.ask_for_all("worktree.keep_in_checks", effect, others) {
            kept.clone_from(&mine.keep_in_checks);
        }
    }

    fn budget(&mut self, new: &mut Layers, own: &Layers) {
        let (settings, mine) = (&mut new.settings, &own.settings);
        let raised = settings.budget.above(mine.budget.or(mine.default_budget));
        if self.raise("limits.max_tokens", raised.max_tokens) {
            settings.budget.max_tokens = mine.budget.max_tokens;
        }
        if self.raise("limits.max_usd", raised.max_usd) {
            settings.budget.max_usd = mine.budget.max_usd;
        }
        let none = Budget::default();
        let lifts = settings.default_budget == none && mine.default_budget != none;
        if self.ask(
            "limits.default_budget",
            "let a run spend with no ceiling",
            lifts.then_some(false),
        ) {
            settings.default_budget = mine.default_budget;
        }
    }

    fn cap<T: PartialOrd + Display + Copy>(&mut self, setting: &'static str, new: &mut T, own: T) {
        if self.raise(setting, Some(*new).filter(|new| *new > own)) {
            *new = own;
        }
    }

    fn optional(&mut self, setting: &'static str, new: &mut Option<u32>, own: Option<u32>) {
        if self.raise(setting, new.filter(|new| *new > own.unwrap_or(0))) {
            *new = own;
        }
    }

    fn raise(&mut self, setting: &'static str, value: Option<impl Display>) -> bool {
        self.ask(setting, "raise this limit of yours to", value)
    }

    fn ask_for_all(
        &mut self,
        setting: &'static str,
        effect: &'static str,
        values: impl Iterator<Item = impl Display>,
    ) -> bool {
        let lines = Vec::from_iter(values.map(|value| value.to_string()));
        self.ask(setting, effect, (!lines.is_empty()).then(|| lines.join("\n")))
    }

    /// Tells whether there was anything to ask.
    fn ask(
        &mut self,
        setting: &'static str,
        effect: &'static str,
        value: Option<impl Display>,
    ) -> bool {
        let is_asked = value.is_some();
        self.0.push((setting, effect, value.map(|value| value.to_string())));
        is_asked
    }
}

/// A script's name means another file in each folder.
fn is_other(model: &NamedModel, own: Option<&NamedModel>) -> bool {
    own.is_none_or(|own| {
        own.name != model.name
            || model.name.is_script()
                && own.place.resolve(own.name.id()).ok()
                    != model.place.resolve(model.name.id()).ok()
    })
}
