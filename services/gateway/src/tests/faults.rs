//! Retries, slots and shared back-off.

use std::time::Duration;

use axum::body::Body;
use futures::stream;
use tokio::time::Instant;

use super::kit::*;

const SOON: &[(&str, &str)] = &[("retry-after-ms", "1")];

#[tokio::test]
async fn passing_faults_are_retried_under_one_admission() {
    let mut world = World::start().await;
    let call = world.call();
    world.arrival().await.answer(500, SOON, "");
    world.arrival().await.answer(429, SOON, "");
    world.arrival().await.reply();
    assert_eq!(call.await.unwrap().text().await.unwrap(), [START, WORDS, END].concat());
    assert_eq!((world.charge().await, world.asked.len()), (Some((37, 50)), 1));
}

#[tokio::test]
async fn the_last_answer_is_passed_on_and_costs_nothing() {
    let quota = r#"{"error": {"type": "insufficient_quota"}}"#;
    for (status, headers, body, attempts) in [
        (503, SOON, "down", 3),
        (429, &[("retry-after", "3600")], "later", 1),
        (429, SOON, quota, 1),
        (402, &[("x-withy-refusal", "paused")], "no credit", 1),
        (401, SOON, "who?", 1),
        (404, SOON, "no such route", 1),
    ] {
        let mut world = World::start().await;
        let call = world.call();
        for _ in 0..attempts {
            world.arrival().await.answer(status, headers, body);
        }
        let response = call.await.unwrap();
        assert!(response.status() == status && response.headers()["x-should-retry"] == "false");
        assert!(!response.headers().contains_key("x-withy-refusal"));
        assert_eq!(response.text().await.unwrap(), body);
        assert_eq!(world.charge().await, None);
    }
}

#[tokio::test]
async fn a_provider_that_is_down_is_named() {
    // The port stays this test's own, and nothing listens on it.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    let mut world =
        World::with(|upstream| (upstream.base_url, upstream.retries) = (url.clone(), 0)).await;
    let call = world.call();
    let response = call.await.unwrap();
    assert_eq!(response.status(), 502);
    assert!(response.text().await.unwrap().contains(url.trim_start_matches("http://")));
    assert_eq!(world.charge().await, None);
}

#[tokio::test]
async fn an_error_is_bounded_and_never_holds_the_key() {
    let mut world = World::start().await;
    let endless =
        Body::from_stream(stream::repeat_with(|| Ok::<_, std::io::Error>(KEY.repeat(99))));
    let in_stream = format!("{START}event: error\ndata: {{\"message\": \"{KEY}\"}}\n\n");
    for (status, body) in [(401, endless), (200, in_stream.into())] {
        let call = world.call();
        world.arrival().await.answer(status, &[("request-id", KEY)], body);
        let response = call.await.unwrap();
        assert!(!response.headers().contains_key("request-id"));
        let text = response.text().await.unwrap();
        assert!(text.contains("[key]") && !text.contains("sk-") && text.len() <= 64 << 10);
    }
}

#[tokio::test]
async fn a_redirect_is_reported_and_followed_by_nobody() {
    let mut world = World::start().await;
    let call = world.call();
    world.arrival().await.answer(307, &[("location", "/elsewhere")], "");
    let response = call.await.unwrap();
    assert!(!response.headers().contains_key("location"));
    assert!(response.text().await.unwrap().contains("redirects to /elsewhere"));
}

#[tokio::test]
async fn a_slot_is_held_until_the_stream_ends_but_not_during_back_off() {
    let mut world = World::with(|upstream| upstream.concurrency = 1).await;
    let _backing_off = world.call();
    world.arrival().await.answer(500, &[("retry-after", "60")], "");
    let streaming = world.call();
    let more = world.arrival().await.begin(START);
    let mut streaming = streaming.await.unwrap();

    let waiting = world.call();
    for _ in 0..3 {
        world.asked.recv().await.unwrap();
    }
    for _ in 0..20 {
        more.send(Ok(WORDS)).await.unwrap();
        streaming.chunk().await.unwrap();
    }
    assert!(world.arrivals.is_empty());
    drop(more);
    world.arrival().await.reply();
    assert_eq!(waiting.await.unwrap().status(), 200);
}

#[tokio::test]
async fn five_agents_share_one_back_off_and_give_up_together() {
    let mut world = World::with(|upstream| upstream.retries = 3).await;
    let calls = [(); 5].map(|()| world.call());
    let mut arrivals = Vec::new();
    for _ in &calls {
        arrivals.push(world.arrival().await);
    }
    let refused = Instant::now();
    for arrival in arrivals {
        arrival.answer(429, &[("retry-after", "1")], "slow down");
    }
    for _ in 0..3 {
        let probe = world.arrival().await;
        assert!(refused.elapsed() >= Duration::from_secs(1));
        probe.answer(529, SOON, "overloaded");
    }
    for call in calls {
        let response = call.await.unwrap();
        assert_eq!(response.status(), 529);
        assert_eq!(response.text().await.unwrap(), "overloaded");
        assert_eq!(world.charge().await, None);
    }
    assert!(world.arrivals.is_empty());

    let resumed = world.call();
    world.arrival().await.reply();
    assert_eq!(resumed.await.unwrap().status(), 200);
}

#[tokio::test]
async fn one_rate_limit_holds_back_a_call_that_was_never_refused() {
    let mut world = World::with(|upstream| upstream.retries = 0).await;
    let first = world.call();
    let arrival = world.arrival().await;
    let refused = Instant::now();
    arrival.answer(429, &[("retry-after-ms", "400")], "");
    assert_eq!(first.await.unwrap().status(), 429);

    let second = world.call();
    world.arrival().await.reply();
    assert!(refused.elapsed() >= Duration::from_millis(400));
    assert_eq!(second.await.unwrap().status(), 200);
}

#[tokio::test]
async fn a_wait_too_long_to_sit_out_fails_later_calls_unsent() {
    for status in [429, 503] {
        let mut world = World::start().await;
        let first = world.call();
        world.arrival().await.answer(status, &[("retry-after", "5430")], "");
        assert_eq!(first.await.unwrap().status(), status);

        let second = world.call().await.unwrap();
        assert_eq!(second.status(), status);
        assert!(second.text().await.unwrap().contains("for another 1h "));
        assert_eq!((world.charge().await, world.charge().await), (None, None));
        assert!(world.arrivals.is_empty());
    }
}

#[tokio::test]
async fn an_overload_inside_a_stream_holds_back_the_next_call() {
    let error = r#"data: {"type": "error", "error": {"type": "overloaded_error"}}"#;
    let mut world = World::start().await;
    let first = world.call();
    let arrival = world.arrival().await;
    let refused = Instant::now();
    arrival.answer(200, &[], format!("{START}{error}\n\n"));
    first.await.unwrap().text().await.unwrap();

    let _second = world.call();
    world.arrival().await.reply();
    assert!(refused.elapsed() >= Duration::from_millis(500));
}
