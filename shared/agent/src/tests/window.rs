//! Histories that outgrow their window.

use serde_json::{Value, json};
use withy_model::Api;
use withy_run::transcript::{Compaction, Entry, Instruction, Summary};

use super::kit::*;
use super::strict::{APIS, Strict, history};
use crate::Ending;

const WINDOW: usize = 6_000;
const PIXEL: &[u8] =
    b"GIF89a\x01\0\x01\0\x80\0\0\0\0\0\xff\xff\xff,\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;";

type Call = (&'static str, Value);

fn job(provider: &Strict) -> Job {
    let mut job = Job::with(provider.model.clone());
    (job.limits.context_tokens, job.limits.max_turns) = (Some(WINDOW), 500);
    let lines: String = (1..=5_000).map(|line| format!("line {line} of the file\n")).collect();
    std::fs::write(job.path("long"), lines).unwrap();
    std::fs::write(job.path("pixel"), PIXEL).unwrap();
    job
}

fn read(turn: usize, lines: usize) -> Call {
    ("Read", json!({"file_path": "long", "offset": 1 + turn * 40, "limit": lines}))
}

fn reads(turns: usize) -> Vec<Vec<Call>> {
    (0..turns).map(|turn| vec![read(turn, 40)]).collect()
}

fn todo(text: &str) -> Call {
    (
        "UseTool",
        json!({"name": "TodoWrite", "input": {"todos": [{"content": text, "status": "pending"}]}}),
    )
}

fn rules(text: String) -> String {
    let files = vec![Instruction { path: "AGENTS.md".into(), text, is_standing: true }];
    Entry::Instructions { files }.to_line() + "\n"
}

fn failure(ending: Ending) -> String {
    let Ending::Fatal { error, .. } = ending else { panic!("{ending:?}") };
    error
}

#[tokio::test]
async fn a_history_that_is_interrupted_and_compacted_anywhere_is_one_that_each_provider_takes() {
    for (seed, api) in (0..6).zip(APIS.into_iter().cycle()) {
        let (mut random, provider) = (fastrand::Rng::with_seed(seed), Strict::speaking(api).await);
        let mut turn = |number: usize| {
            let mut call = || match random.u8(..8) {
                0 => todo("a step"),
                1 => ("Nonsense", json!({"turn": number})),
                2 => ("Read", json!({"file_path": "pixel", "limit": number})),
                _ => read(random.usize(..100), random.usize(1..120)),
            };
            let calls = [call(), call(), call()];
            calls[..random.usize(..4).max(number % 2)].to_vec()
        };
        (provider.state().turns, provider.state().has_compact) =
            ((0..9).map(&mut turn).collect(), seed > 2);
        let mut job = job(&provider);
        assert_eq!(job.start().await, finished("done"), "seed {seed}");
        let whole = job.stored.clone();

        for (position, way) in
            (1..whole.lines().count()).flat_map(|it| (0..5).map(move |way| (it, way)))
        {
            job.stored = whole.clone();
            job.crash_after(position);
            let is_open =
                job.transcript().entries().last().is_some_and(|it| matches!(it, Entry::Reply(_)));
            let (kept, file) = (position % 3, "file".to_owned());
            let summary = Summary { text: "Notes.".into(), ..Summary::default() };
            provider.state().turns = vec![vec![read(101, 60), todo("more"), read(102, 1)]];
            match way {
                0 => provider.state().overflows = 1,
                1 if !is_open => {
                    job.stored +=
                        &(Entry::Compaction(Compaction::References { kept, file }).to_line() + "\n")
                }
                2 if !is_open => {
                    job.stored += &(Entry::Compaction(Compaction::Summary { kept, file, summary })
                        .to_line()
                        + "\n")
                }
                3 => job.role = "A role that has changed.".into(),
                _ => {
                    // Between two calls of one reply.
                    job.cancel_on = Some(":TodoWrite");
                    assert_eq!(job.run(Some("Mend it.")).await, Ok(Ending::Cancelled));
                    (job.cancel_on, job.cancel) = Default::default();
                }
            }
            let ending = job.run(None).await.unwrap();
            let is_too_short = matches!(&ending, Ending::Fatal { error, .. } if way == 0 && error.contains("frees nothing"));
            let mut state = provider.state();
            assert_eq!(state.faults.first(), None, "seed {seed}, position {position}, way {way}");
            assert!(
                ending == finished("done") || is_too_short,
                "seed {seed}, position {position}, way {way}: {ending:?}"
            );
            (job.role, state.overflows) = Default::default();
        }
    }
}

#[tokio::test]
async fn the_stages_come_in_order_and_the_task_the_rules_and_the_list_outlast_them_all() {
    for api in APIS {
        let provider = Strict::speaking(api).await;
        provider.state().turns = [vec![vec![todo("list-canary")]], reads(110)].concat();
        provider.state().window = Some(WINDOW);
        let mut job = job(&provider);
        job.stored =
            rules("rule-canary".into()) + &(Entry::Brief { text: BRIEF.into() }.to_line() + "\n");
        job.stored += &(Entry::Steer { text: "steer-canary".into() }.to_line() + "\n");

        assert_eq!(job.run(None).await, Ok(finished("done")));

        let (kinds, state) = (job.kinds(), provider.state());
        let firsts =
            ["references", "summary", "merge"].map(|stage| kinds.find(stage).expect(stage));
        assert!(firsts.is_sorted() && state.refusals == 0 && state.faults.is_empty(), "{kinds}");
        for request in &state.requests[1..] {
            let text = request.to_string();
            assert!(
                ["Do the task.", "rule-canary", "steer-canary", "list-canary"]
                    .iter()
                    .all(|it| text.contains(it)),
                "{text}"
            );
            assert_eq!(
                (&request["system"], &request["tools"]),
                (&state.requests[0]["system"], &state.requests[0]["tools"])
            );
        }
        assert!(
            state
                .requests
                .last()
                .unwrap()
                .to_string()
                .contains(&format!("notes-{} ", state.asides.len()))
        );
    }
}

#[tokio::test]
async fn a_reference_leads_to_its_result_in_the_transcript_of_a_later_worker() {
    let provider = Strict::speaking(Api::OpenAiChat).await;
    provider.state().turns = reads(12);
    let mut first = job(&provider);
    first.start().await;
    let last = provider.state().requests.pop().unwrap();
    let reference = history(&last)[3]["content"].as_str().unwrap();
    let (file, line) = reference.split_once('`').unwrap().1.split_once("` with offset ").unwrap();
    let offset: u64 = line.trim_end_matches(".]").parse().unwrap();
    provider.state().turns =
        vec![vec![("Read", json!({"file_path": file, "offset": offset, "limit": 2}))]];
    let mut second = job(&provider);
    second.stored = first.stored.clone();
    drop(first);

    second.run(Some("Look back.")).await.unwrap();

    let found = second.results().into_iter().nth_back(1).unwrap().output;
    assert!(
        found.contains("Result of call_0") && found.contains("1\tline 1 of the file"),
        "{found}"
    );
}

#[tokio::test]
async fn the_budget_follows_the_providers_counts() {
    let provider = Strict::speaking(Api::Anthropic).await;
    (provider.state().turns, provider.state().density) = (reads(60), 50);
    provider.state().window = Some(2 * WINDOW);
    let mut job = job(&provider);
    job.limits.context_tokens = Some(2 * WINDOW);
    assert_eq!(job.start().await, finished("done"));
    assert_eq!(provider.state().refusals, 0);
}

#[tokio::test]
async fn an_overflow_is_compacted_retried_once_and_learnt_from() {
    let provider = Strict::speaking(Api::Anthropic).await;
    (provider.state().turns, provider.state().window) = (reads(60), Some(WINDOW));
    let mut job = job(&provider);
    job.limits.context_tokens = None;
    assert_eq!(job.start().await, finished("done"));
    assert_eq!(provider.state().refusals, 1);

    job.crash_after(21);
    provider.state().overflows = 5;
    assert!(failure(job.run(None).await.unwrap()).contains("limits.context_tokens"));
    assert_eq!(provider.state().overflows, 3);
}

#[tokio::test]
async fn rules_that_nearly_fill_the_window_are_an_error_and_no_loop() {
    let provider = Strict::speaking(Api::Anthropic).await;
    provider.state().turns = reads(60);
    let mut job = job(&provider);
    job.stored = rules("A rule. ".repeat(1_500));
    assert!(failure(job.start().await).contains("compaction frees too little"));
    assert!(provider.state().requests.len() < 5 && provider.state().asides.is_empty());

    job.crash_after(0);
    provider.state().overflows = 5;
    assert!(failure(job.start().await).contains("compaction frees nothing"));
    assert_eq!(provider.state().overflows, 4);
}

#[tokio::test]
async fn the_providers_own_compaction_is_used_and_another_api_gets_text_in_its_place() {
    let provider = Strict::speaking(Api::OpenAiResponses).await;
    (provider.state().turns, provider.state().has_compact) = (reads(70), true);
    let mut job = job(&provider);
    job.start().await;
    let (asides, last) = {
        let state = provider.state();
        (state.asides.clone(), state.requests.last().unwrap().to_string())
    };
    assert!(asides[1].to_string().contains("opaque-1") && asides[1].get("stream").is_none());
    assert_eq!(last.matches("opaque-").count(), 1);
    assert!(last.contains(&format!("opaque-{}", asides.len())) && !last.contains("Called Read"));

    let other = Strict::speaking(Api::OpenAiChat).await;
    job.model = other.model.clone();
    job.run(Some("Go on.")).await.unwrap();
    let first = other.state().requests[0].to_string();
    assert!(first.contains("Called Read") && !first.contains("opaque-"));
}

#[tokio::test]
async fn an_image_reaches_each_provider_and_one_that_takes_none_is_asked_only_once() {
    let look = |limit| vec![("Read", json!({"file_path": "pixel", "limit": limit}))];
    for (api, is_blind) in APIS.into_iter().flat_map(|api| [(api, false), (api, true)]) {
        let provider = Strict::speaking(api).await;
        (provider.state().turns, provider.state().is_blind) = (vec![look(1), look(2)], is_blind);
        let mut job = job(&provider);
        job.limits.context_tokens = None;
        assert_eq!(job.start().await, finished("done"));
        let state = provider.state();
        let last = state.requests.last().unwrap().to_string();
        assert_eq!(
            last.matches(if is_blind { "image is left out" } else { "image/png" }).count(),
            2
        );
        assert_eq!(state.refusals, usize::from(is_blind));
    }
}

#[tokio::test]
async fn a_script_keeps_its_place_through_summaries() {
    let turn = |turn| {
        format!(
            "calls = [{{ tool = 'Write', file_path = 'f', content = '{turn}{}' }}]",
            " and so on".repeat(200)
        )
    };
    let replies: Vec<_> = (0..15).map(turn).chain([finish("done")]).collect();
    let mut job = Job::playing(&replies.iter().map(String::as_str).collect::<Vec<_>>());
    job.limits.context_tokens = Some(WINDOW);
    assert_eq!(job.start().await, finished("done"));
    assert!(job.kinds().contains("summary") && job.kinds().matches("reply").count() == 16);
}

#[tokio::test]
async fn no_result_is_moved_out_unseen_however_wide_its_text_or_many_its_calls() {
    let provider = Strict::speaking(Api::Anthropic).await;
    let wide = |offset| vec![("Read", json!({"file_path": "wide", "offset": offset}))];
    provider.state().turns =
        vec![wide(1), wide(200), wide(400), (0..12).map(|it| read(it, 900)).collect()];
    let mut job = job(&provider);
    job.limits.context_tokens = Some(8_192);
    std::fs::write(job.path("wide"), format!("{}\n", "文字".repeat(20)).repeat(2_000)).unwrap();

    assert_eq!(job.start().await, finished("done"));

    for request in &provider.state().requests[1..] {
        assert!(history(request).last().unwrap().to_string().contains("More follows"));
        assert!(
            request["max_tokens"].as_u64().unwrap() + request.to_string().len() as u64 / 4 < 8_500
        );
    }
}
