//! What calls are charged.

use std::io;

use tokio::io::AsyncReadExt;
use withy_proto::v1::Tokens;
use withy_proto::v1::admission::Answer;

use super::kit::*;

#[tokio::test]
async fn a_call_is_admitted_by_estimate_and_settled_before_its_last_event_is_seen() {
    let mut world = World::start().await;
    let call = world.call();
    let more = world.arrival().await.begin(START);
    let asked = world.asked.try_recv().unwrap();
    let estimate = Tokens { input: 10, output: 1000, ..Tokens::default() };
    assert_eq!((&*asked.provider, &*asked.model, asked.estimate), ("p", "m", Some(estimate)));

    more.send(Ok(END)).await.unwrap();
    let (mut response, mut seen) = (call.await.unwrap(), Vec::new());
    while !seen.ends_with(END.as_bytes()) {
        seen.extend(response.chunk().await.unwrap().unwrap());
    }
    let used = Tokens { input: 37, cache_read: 30, output: 50, ..Tokens::default() };
    assert_eq!(world.settled.try_recv().unwrap().tokens, Some(used));
    drop(more);
    assert_eq!(response.chunk().await.unwrap(), None);
    assert!(world.settled.is_empty());
}

#[tokio::test]
async fn a_call_that_is_not_admitted_never_reaches_the_provider() {
    let world = World::start().await;
    for (answer, status, word) in [
        (Answer::Paused("the reason".into()), 402, "paused"),
        (Answer::Forbidden("the reason".into()), 403, "forbidden"),
    ] {
        *world.desk.objection.lock().unwrap() = Some(answer);
        let response = world.post(MESSAGES).send().await.unwrap();
        assert!(response.status() == status && response.headers()["x-withy-refusal"] == word);
        assert!(response.text().await.unwrap().contains("the reason"));
    }
    assert!(world.arrivals.is_empty() && world.settled.is_empty());
}

#[tokio::test]
async fn a_broken_stream_is_charged_and_passed_on_as_broken() {
    let mut world = World::start().await;
    let call = world.call();
    let more = world.arrival().await.begin(WORDS);
    let response = call.await.unwrap();
    more.send(Err(io::ErrorKind::Other.into())).await.unwrap();
    assert!(response.text().await.is_err());
    assert_eq!(world.charge().await, Some((10, 3)));
    assert!(world.arrivals.is_empty());
}

#[tokio::test]
async fn a_call_is_settled_whenever_its_client_hangs_up() {
    let mut world = World::start().await;
    let call = world.call();
    let more = world.arrival().await.begin(START);
    drop(call.await.unwrap());
    assert_eq!(world.charge().await, Some((37, 0)));
    more.closed().await;

    let call = world.call();
    let _unanswered = world.arrival().await;
    drop(call);
    assert_eq!(world.charge().await, Some((37, 0)));

    while world.asked.try_recv().is_ok() {}
    world.desk.admissions.forget_permits(usize::MAX);
    let call = world.call();
    world.asked.recv().await.unwrap();
    drop(call);
    // A whole exchange on another connection lets the gateway see the first one close.
    assert_eq!(world.post("/none").send().await.unwrap().status(), 404);
    world.desk.admissions.add_permits(1);
    assert_eq!(world.settled.recv().await.unwrap().call, 2);
}

#[tokio::test]
async fn a_lease_reserves_by_what_its_last_call_was_counted_at() {
    let mut world = World::start().await;
    for input in [10, 37, 37] {
        let call = world.call();
        world.arrival().await.reply();
        call.await.unwrap().text().await.unwrap();
        let estimate = Tokens { input, output: 1000, ..Tokens::default() };
        assert_eq!(world.asked.try_recv().unwrap().estimate, Some(estimate));
    }
}

#[tokio::test]
async fn a_request_that_was_read_and_never_answered_is_charged() {
    let (listener, url) = listen().await;
    let mut world = World::with(|upstream| (upstream.base_url, upstream.retries) = (url, 1)).await;
    let call = world.call();
    let mut calls = 0;
    while calls < 2 {
        let (mut connection, mut seen) = (listener.accept().await.unwrap().0, Vec::new());
        // The gateway first asks for the server's window.
        while !seen.ends_with(BODY.as_bytes()) && seen != b"GET" {
            seen.push(connection.read_u8().await.unwrap());
        }
        calls += u32::from(seen != b"GET");
    }
    assert_eq!(call.await.unwrap().status(), 502);
    assert_eq!(world.charge().await, Some((20, 0)));
}
