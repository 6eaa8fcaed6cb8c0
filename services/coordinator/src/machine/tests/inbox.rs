use withy_policy::{Rule, Source};

use super::world::World;
use crate::machine::*;

/// Two agents at work, with their leases.
fn agents(settings: &str) -> (World, [Lease; 2]) {
    let mut world = World::new(settings, &[("a", "prompt = 'Go.'"), ("b", "prompt = 'Go.'")]);
    let leases = [0, 1].map(|task| world.take_lease(task));
    (world, leases)
}

fn ask(world: &mut World, id: &str, lease: Lease, call: &str, is_attended: bool) {
    let (tool, input, digest) = ("Bash".to_owned(), call.to_owned(), Digest(call.to_owned()));
    let outline = format!("{tool} {input}");
    let ask = Ask {
        files: Vec::new(),
        number: 1,
        tool,
        input,
        outline,
        digest,
        why: "a rule".to_owned(),
    };
    world.run.is_attended = is_attended;
    world.step(Input::Ask { id: RequestId(id.to_owned()), lease, ask });
}

fn approve(world: &mut World, id: &str, for_run: bool) {
    let answer = Answer { is_approved: true, by: "ada".to_owned(), reason: String::new() };
    world.step(Input::Answered { id: RequestId(id.to_owned()), answer, for_run });
}

/// Takes what the workers have been told.
fn decided(world: &mut World) -> Vec<(Lease, bool)> {
    let decision = |effect| match effect {
        Effect::Decide(lease, approval) => Some((lease, approval.is_approved)),
        _ => None,
    };
    world.pending.drain(..).filter_map(decision).collect()
}

#[test]
fn with_nobody_to_ask_a_request_is_denied_at_once_and_reported() {
    let (mut world, [a, _]) = agents("");
    ask(&mut world, "one", a, "deploy", false);
    assert_eq!(decided(&mut world), [(a, false)]);
    assert!(
        world.run.tasks[TaskIndex(0)].warnings[0].to_string().starts_with("Bash deploy was denied")
    );
}

#[test]
fn an_answer_counts_once_and_for_its_request_alone() {
    let (mut world, [a, b]) = agents("");
    ask(&mut world, "one", a, "deploy", true);
    ask(&mut world, "two", b, "deploy", true);
    approve(&mut world, "one", false);
    approve(&mut world, "one", true);
    world.step(Input::Unanswered(RequestId("one".to_owned())));
    assert_eq!(decided(&mut world), [(a, true)]);

    world.step(Input::Unanswered(RequestId("two".to_owned())));
    assert_eq!(decided(&mut world), [(b, false)]);
}

#[test]
fn an_answer_for_the_run_and_an_added_rule_outlast_a_crash() {
    let (mut world, [a, b]) = agents("");
    let source = Source { name: "test".to_owned(), anchor: None };
    let rule = Rule::parse(withy_policy::Effect::Deny, "Bash(make *)", source).unwrap();
    world.step(Input::AddRule(rule.clone()));
    ask(&mut world, "one", a, "deploy", true);
    ask(&mut world, "two", b, "deploy", true);
    approve(&mut world, "one", true);
    assert_eq!(decided(&mut world), [(a, true), (b, true)]);

    world.crash();
    world.step(Input::Go);
    let b = world.take_lease(1);
    ask(&mut world, "three", b, "deploy", false);
    ask(&mut world, "four", b, "deploy --all", false);
    assert_eq!(decided(&mut world), [(b, true), (b, false)]);
    assert_eq!(world.run.inbox.added_rules(), [rule]);
}

#[test]
fn a_request_goes_with_its_lease() {
    let (mut world, [a, _]) = agents("");
    ask(&mut world, "one", a, "deploy", true);
    let outcome = Outcome::Stopped { cause: "it went away".to_owned(), work: None };
    world.step(Input::LeaseOver { lease: a, outcome });
    approve(&mut world, "one", true);
    assert!(decided(&mut world).is_empty() && world.run.inbox.requests().next().is_none());
}
