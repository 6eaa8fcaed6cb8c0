//! What gets through, and with which key.

use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::kit::*;

/// Sends a request's head as it is written, with no body, and returns the status.
async fn raw(world: &World, line: &str, token: &str) -> String {
    let mut stream = TcpStream::connect(world.url.trim_start_matches("http://")).await.unwrap();
    let head =
        format!("{line} HTTP/1.1\r\nhost: g\r\nx-api-key: {token}\r\ncontent-length: 99\r\n\r\n");
    stream.write_all(head.as_bytes()).await.unwrap();
    let mut start = [0; 12];
    stream.read_exact(&mut start).await.unwrap();
    String::from_utf8_lossy(&start[9..]).into_owned()
}

#[tokio::test]
async fn each_format_goes_to_its_route_unchanged_with_the_real_key() {
    let bearer = format!("Bearer {KEY}");
    for (api, key_env, base, route, path, header, value) in [
        (
            "anthropic",
            "P_KEY",
            "/",
            "messages?beta=true",
            "/v1/messages?beta=true",
            "x-api-key",
            KEY,
        ),
        (
            "anthropic",
            "ANTHROPIC_AUTH_TOKEN",
            "/a/v1/",
            "messages",
            "/a/v1/messages",
            "authorization",
            &bearer,
        ),
        (
            "openai",
            "P_KEY",
            "/v1?v=1",
            "responses?w=2",
            "/v1/responses?v=1&w=2",
            "authorization",
            &bearer,
        ),
        (
            "openai-chat",
            "P_KEY",
            "/v1",
            "chat/completions",
            "/v1/chat/completions",
            "authorization",
            &bearer,
        ),
    ] {
        let mut world = World::with(|upstream| {
            (upstream.api, upstream.key_env) = (api.into(), key_env.into());
            upstream.base_url += base;
        })
        .await;
        let request = world.client.post(format!("{}/p/v1/{route}", world.url)).bearer_auth(TOKEN);
        let request = request.header("anthropic-beta", "b").header("accept-encoding", "gzip");
        let call = world.send(request.header("cookie", "c").body(BODY));
        let arrival = world.arrival().await;
        let headers = &arrival.head.headers;
        assert_eq!(
            (arrival.head.uri.to_string().as_str(), &*arrival.body),
            (path, BODY.as_bytes())
        );
        assert_eq!(
            [&headers[header], &headers["anthropic-beta"], &headers["accept-encoding"]],
            [value, "b", "identity"]
        );
        assert!(!headers.contains_key("cookie") && !format!("{headers:?}").contains(TOKEN));

        arrival.answer(200, &[("request-id", "r"), ("set-cookie", "c")], "any bytes");
        let response = call.await.unwrap();
        assert!(
            response.headers()["request-id"] == "r"
                && !response.headers().contains_key("set-cookie")
        );
        assert_eq!(response.text().await.unwrap(), "any bytes");
    }
}

#[tokio::test]
async fn everything_else_is_refused_before_its_body_is_read() {
    let world = World::start().await;
    for (line, token, status) in [
        ("POST /p/v1/messages", "other", "401"),
        ("POST /p/v1/messages", KEY, "401"),
        ("POST /q/v1/messages", TOKEN, "403"),
        ("POST /p%2f../v1/messages", TOKEN, "403"),
        ("POST /p/v1/responses", TOKEN, "404"),
        ("POST /p/v1/files", TOKEN, "404"),
        ("POST /p/v1/messages/batches", TOKEN, "404"),
        ("POST /p/v1/messages/../files", TOKEN, "404"),
        ("GET /p/v1/messages", TOKEN, "405"),
    ] {
        assert_eq!(raw(&world, line, token).await, status, "{line}");
    }
    assert!(world.arrivals.is_empty() && world.asked.is_empty());
}

#[tokio::test]
async fn a_request_that_cannot_be_metered_is_refused() {
    let world = World::start().await;
    for (body, status) in
        [("not JSON".into(), 400), ("{}".into(), 400), (" ".repeat((32 << 20) + 1), 413)]
    {
        assert_eq!(world.post(MESSAGES).body(body).send().await.unwrap().status(), status);
    }
    assert!(world.asked.is_empty());
}

#[tokio::test]
async fn the_first_byte_is_passed_on_before_the_rest_is_sent() {
    let mut world = World::start().await;
    let call = world.call();
    let more = world.arrival().await.begin("d");
    let mut response = call.await.unwrap();
    assert_eq!(response.chunk().await.unwrap().unwrap(), "d");
    more.send(Ok("ata: {}\n\n")).await.unwrap();
    drop(more);
    assert_eq!(response.text().await.unwrap(), "ata: {}\n\n");
}

#[tokio::test]
async fn a_token_is_refused_once_its_lease_has_ended_and_its_calls_are_dropped() {
    let mut world = World::start().await;
    let streaming = world.call();
    let more = world.arrival().await.begin(START);
    let streaming = streaming.await.unwrap();
    let waiting = world.call();
    let _unanswered = world.arrival().await;

    world.desk.lease.cancel();
    let response = world.post(MESSAGES).send().await.unwrap();
    assert_eq!(response.status(), 401);
    let body: Value = serde_json::from_str(&response.text().await.unwrap()).unwrap();
    assert_eq!([&body["type"], &body["error"]["type"]], ["error", "authentication_error"]);

    assert!(streaming.text().await.is_err());
    more.closed().await;
    assert_eq!(waiting.await.unwrap().status(), 401);
    let mut charges = [world.charge().await, world.charge().await];
    charges.sort();
    assert_eq!(charges, [Some((10, 0)), Some((37, 0))]);
}

#[tokio::test]
async fn dropping_the_server_ends_its_calls() {
    let mut world = World::start().await;
    let call = world.call();
    let more = world.arrival().await.begin(START);
    let response = call.await.unwrap();
    world.gateway.abort();
    more.closed().await;
    assert!(response.text().await.is_err());
}

#[tokio::test]
async fn the_users_proxy_is_used_except_for_loopback() {
    let mut world = World::with_pass(|pass| {
        let near = pass.providers["p"].clone();
        pass.network.insert("http_proxy".into(), near.base_url.replace("//", "//me:pw@"));
        let far = withy_proto::v1::Upstream { base_url: "http://far.invalid".into(), ..near };
        pass.providers.insert("far".into(), far);
    })
    .await;
    for (path, target, is_proxied) in [
        ("/far/v1/messages", "http://far.invalid/v1/messages", true),
        (MESSAGES, "/v1/messages", false),
    ] {
        let call = world.send(world.post(path));
        let arrival = world.arrival().await;
        assert_eq!(arrival.head.uri, target);
        assert_eq!(arrival.head.headers.contains_key("proxy-authorization"), is_proxied);
        arrival.reply();
        assert_eq!(call.await.unwrap().status(), 200);
    }
}
