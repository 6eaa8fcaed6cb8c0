use super::*;

fn env<'a>(pairs: &'a [(&str, &str)]) -> impl Fn(&str) -> Option<String> + 'a {
    |name| pairs.iter().find(|(key, _)| *key == name).map(|(_, value)| (*value).to_owned())
}

#[test]
fn empty_variables_are_unset_and_keys_are_trimmed() {
    let set = [(ANTHROPIC_KEY, " "), (ANTHROPIC_TOKEN, " secret\r\n"), ("ANTHROPIC_BASE_URL", "")];
    let endpoint = Endpoint::resolve("anthropic", &Provider::default(), env(&set)).unwrap();
    assert_eq!(endpoint.base_url, "https://api.anthropic.com");
    assert_eq!(
        (endpoint.key.as_deref(), endpoint.key_env.as_str()),
        (Some("secret"), ANTHROPIC_TOKEN)
    );
    assert!(!format!("{endpoint:?}").contains("secret"));
}

#[test]
fn only_a_loopback_server_may_go_without_a_key() {
    let at =
        |url| Endpoint::resolve("openai", &Provider::default(), env(&[("OPENAI_BASE_URL", url)]));
    for url in ["http://localhost:8080/v1", "http://127.0.0.2/v1", "https://[::1]:1"] {
        assert_eq!(at(url).unwrap().key, None);
    }
    for url in ["", "http://localhost.example.com", "http://127.0.0.1.example.com"] {
        assert_eq!(at(url), Err(EndpointError::NoKey { key_env: OPENAI_KEY.into() }));
    }
}

#[test]
fn a_bad_setting_is_named_but_not_shown() {
    for (name, value) in [
        ("OPENAI_BASE_URL", "secret:8080"),
        ("OPENAI_BASE_URL", "https://me:secret@example.com"),
        (OPENAI_KEY, "secret\nmore"),
        (OPENAI_KEY, "“secret”"),
    ] {
        let error = Endpoint::resolve("openai", &Provider::default(), env(&[(name, value)]))
            .unwrap_err()
            .to_string();
        assert!(error.contains(name) && !error.contains("secret"), "{error}");
    }
    assert!(matches!(
        Endpoint::resolve("other", &Provider::default(), env(&[])),
        Err(EndpointError::UnknownProvider { .. })
    ));
}

#[test]
fn the_key_that_is_set_picks_the_default_model() {
    assert_eq!(default_model(env(&[(ANTHROPIC_KEY, "")])), None);
    assert!(default_model(env(&[(OPENAI_KEY, "k")])).unwrap().starts_with("openai/"));
    assert!(
        default_model(env(&[(OPENAI_KEY, "k"), (ANTHROPIC_TOKEN, "k")]))
            .unwrap()
            .starts_with("anthropic/")
    );
}

#[test]
fn a_custom_provider_needs_an_api_an_address_and_the_key_that_it_names() {
    let whole = Provider {
        api: Some("openai-chat".into()),
        base_url: Some("https://p.test/v1".into()),
        ..Provider::default()
    };
    let keyed = Provider { key_env: Some("P_KEY".into()), ..whole.clone() };
    let resolve = |custom| Endpoint::resolve("p", &custom, env(&[(OPENAI_KEY, "other")]));
    assert_eq!(
        resolve(whole.clone()).map(|found| (found.api, found.key)),
        Ok((Api::OpenAiChat, None))
    );
    for (custom, words) in [
        (Provider { api: None, ..whole.clone() }, "[providers.p] has no api"),
        (Provider { base_url: None, ..whole.clone() }, "[providers.p] has no base_url"),
        (Provider { api: Some("grpc".into()), ..whole.clone() }, "no api `grpc`"),
        (
            Provider { base_url: Some("p.test".into()), ..whole.clone() },
            "providers.p.base_url is not",
        ),
        (
            Provider { base_url: Some("http://localhost".into()), ..keyed.clone() },
            "P_KEY is not set",
        ),
    ] {
        let error = resolve(custom).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
    let found = Endpoint::resolve("p", &keyed, env(&[("P_KEY", "k")])).unwrap();
    assert_eq!(found.key.as_deref(), Some("k"));
}

#[test]
fn a_built_in_provider_keeps_the_defaults_that_are_not_replaced() {
    let moved = Provider { base_url: Some("https://eu.test/v1".into()), ..Provider::default() };
    let found = Endpoint::resolve("openrouter", &moved, env(&[(OPENROUTER_KEY, "k")])).unwrap();
    assert_eq!(
        (found.api, found.base_url.as_str(), found.key.as_deref()),
        (Api::OpenAiChat, "https://eu.test/v1", Some("k"))
    );
}

#[test]
fn ollama_needs_no_key_and_takes_every_form_of_its_host() {
    for (host, url) in [
        ("", "http://127.0.0.1:11434/v1"),
        ("0.0.0.0", "http://127.0.0.1:11434/v1"),
        (":9", "http://127.0.0.1:9/v1"),
        ("[::1]", "http://[::1]:11434/v1"),
        ("box:9", "http://box:9/v1"),
        ("https://box/ollama/", "https://box/ollama/v1"),
        ("http://box:9/v1", "http://box:9/v1"),
    ] {
        let found =
            Endpoint::resolve("ollama", &Provider::default(), env(&[(OLLAMA_HOST, host)])).unwrap();
        assert_eq!((found.base_url.as_str(), found.key), (url, None));
    }
}
