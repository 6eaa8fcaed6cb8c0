//! Applies a plan or a config file over the weaker layers.

use withy_policy::{Effect, Rule, Source as Origin};
use withy_run::limits::{CHECK_RETRIES, CHECK_TIMEOUT, PARALLEL, RAISES, REPLANS};
use withy_run::settings::permissions;
use withy_run::{Budget, PlanError, Proving, command, label};

use super::Layers;
use crate::background;
use crate::file::Source;
use crate::keys::{At, File, Shell, set_limit};
use crate::trust::Gate;

/// The limits that come last in a project's list of privileges, in this order, which must not change. See [`Gate::asked`].
const ASKED_LAST: [&str; 4] =
    ["limits.context_tokens", "limits.replans", "limits.timeout", "check_timeout"];

impl Layers {
    /// Applies one file. Any setting that could widen what is allowed must pass `gate` first.
    pub fn apply(
        &mut self,
        file: &File,
        origin: &Origin,
        gate: &mut Gate,
    ) -> Result<(), PlanError> {
        let File { source, keys } = file;
        self.apply_harmless(file)?;
        self.apply_grants(file, gate)?;
        self.apply_models(file, gate)?;
        self.apply_limits(file, gate)?;
        self.apply_budget(file, gate)?;
        self.apply_leniency(file, gate);
        background::ask(file, gate)?;

        let lists = &keys.permissions;
        self.add_rules(rules(source, Effect::Deny, &lists.deny, origin)?)?;
        self.add_rules(rules(source, Effect::Ask, &lists.ask, origin)?)?;
        let allowed = rules(source, Effect::Allow, &lists.allow, origin)?;
        if gate.allows_rules(&allowed) {
            self.add_rules(allowed)?;
        }
        self.add_hooks(gate.hooks(keys.hooks.read(source, &origin.name)?))
    }

    /// Applies the settings that need no trust, since they reach no further than a job's sandbox.
    fn apply_harmless(&mut self, File { source, keys }: &File) -> Result<(), PlanError> {
        let own = &mut self.settings;
        for (key, own) in [
            (&keys.setup, &mut own.setup),
            (&keys.fix, &mut own.fix),
            (&keys.check, &mut own.check),
        ] {
            *own = source.text(key, command::optional)?.unwrap_or(own.take());
        }
        own.effort = keys.effort.or(own.effort);
        own.worker = source.text(&keys.worker, label)?.or(own.worker.take());
        if let Some(shell) = keys.shell {
            own.tools.is_powershell = shell == Shell::Pwsh;
        }
        for (pattern, command) in &keys.merge.regenerate {
            source.at(command, |command| own.regenerate.set(pattern, command))?;
        }
        own.is_sparse = keys.worktree.sparse.unwrap_or(own.is_sparse);
        if let Some(list) = &keys.worktree.keep {
            own.keep = source.scope("keep", list)?.patterns().to_vec();
        }
        let tests = &mut own.tests;
        if let Some(list) = &keys.test_reports {
            tests.reports = source.scope("test_reports", list)?.patterns().to_vec();
        }
        if let Some(list) = &keys.must_pass {
            tests.must_pass = source.must_pass(list)?;
        }
        Ok(())
    }

    /// Applies the switches that let work land that would otherwise be stopped. Loosening one needs trust.
    fn apply_leniency(&mut self, File { keys, .. }: &File, gate: &mut Gate) {
        let tests = &mut self.settings.tests;
        if let Some(proving) = keys.proof {
            let effect = "let a run succeed without a new test that proves its change";
            let is_looser = tests.proving == Proving::Require && proving != Proving::Require;
            if !is_looser || gate.allows("proof", effect, format!("{proving:?}").to_lowercase()) {
                tests.proving = proving;
            }
        }
        for (key, written, lenient, effect, own) in [
            (
                "accept_known_failures",
                keys.accept_known_failures,
                true,
                "land work even though tests fail",
                &mut tests.accepts_known_failures,
            ),
            (
                "guard",
                keys.guard,
                false,
                "let agents weaken tests without approval",
                &mut tests.is_unguarded,
            ),
            (
                "last_review",
                keys.last_review,
                false,
                "skip the last review",
                &mut self.skips_last_review,
            ),
        ] {
            if let Some(value) = written
                && (value != lenient || *own || gate.allows(key, effect, value))
            {
                *own = value == lenient;
            }
        }
    }

    fn apply_limits(&mut self, file: &File, gate: &mut Gate) -> Result<(), PlanError> {
        let File { source, keys } = file;
        let own = &mut self.settings;
        let first = gate.asked.len();
        let usual = self.check_timeout.unwrap_or(own.limits.timeout);
        keys.limits.apply(source, &mut own.limits, gate)?;
        set_limit(&PARALLEL, &keys.parallel, &mut own.parallel, source, gate)?;
        set_limit(&CHECK_RETRIES, &keys.check_retries, &mut own.check_retries, source, gate)?;
        let replans = source.number(&keys.limits.replans, |number| REPLANS.read(number))?;
        let replans = replans.filter(|new| gate.allows_limit(&REPLANS, *new, self.replans));
        self.replans = replans.or(self.replans);
        let time = source.number(&keys.check_timeout, |number| CHECK_TIMEOUT.read(number))?;
        let time = time.filter(|new| gate.allows_limit(&CHECK_TIMEOUT, *new, Some(usual)));
        self.check_timeout = time.or(self.check_timeout);
        gate.asked[first..].sort_by_key(|it| ASKED_LAST.iter().position(|key| *key == it.setting));

        let Some(list) = &keys.worktree.keep_in_checks else { return Ok(()) };
        let kept = source.scope("keep_in_checks", list)?.patterns().to_vec();
        let effect =
            "keep these folders between checks, so a check could pass that fails on a fresh clone";
        // The order of patterns counts, so only an empty list is sure to keep less.
        if kept == own.keep_in_checks || gate.allows_all("worktree.keep_in_checks", effect, &kept) {
            own.keep_in_checks = kept;
        }
        Ok(())
    }

    fn apply_budget(&mut self, file: &File, gate: &mut Gate) -> Result<(), PlanError> {
        let own = &mut self.settings;
        let mut new = file.keys.limits.budget(&file.source)?;
        let raised = new.above(own.budget.or(own.default_budget));
        if !gate.allows_all("limits.max_tokens", RAISES, raised.max_tokens) {
            new.max_tokens = None;
        }
        if !gate.allows_all("limits.max_usd", RAISES, raised.max_usd) {
            new.max_usd = None;
        }
        own.budget = new.or(own.budget);

        let none = Budget::default();
        match file.keys.limits.default_budget.as_deref() {
            Some(true) => own.default_budget = Budget::DEFAULT,
            Some(false)
                if own.default_budget != none
                    && gate.allows(
                        "limits.default_budget",
                        "let a run spend without a limit",
                        false,
                    ) =>
            {
                own.default_budget = none;
            }
            _ => {}
        }
        Ok(())
    }
}

fn rules(
    source: &Source,
    effect: Effect,
    list: &[At<String>],
    origin: &Origin,
) -> Result<Vec<Rule>, PlanError> {
    let mut rules = Vec::new();
    source.texts(list, |text| {
        Rule::add_to(&mut rules, effect, text, origin, "").map_err(|it| permissions::bad_rule(&it))
    })?;
    Ok(rules)
}
