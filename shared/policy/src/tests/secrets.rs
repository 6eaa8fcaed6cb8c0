use crate::Redactor;

const KEY: &str = "my-own-key-0123";

fn redactor() -> Redactor {
    Redactor::new(vec![KEY.into(), "short".into(), String::new()])
}

fn marker(end: &str) -> String {
    format!("-----{end} RSA PRIVATE KEY-----")
}

fn private_key() -> String {
    format!("{}\n{1}\n{1}\nAb==\n{2}", marker("BEGIN"), "Ab1+".repeat(16), marker("END"))
}

/// Fake tokens, assembled at run time so that this file holds nothing that looks like a secret.
fn tokens() -> Vec<String> {
    let tail = "A1b2".repeat(9);
    let mut tokens = ["sk-ant-", "ghp_", "ghs_", "github_pat_", "xoxb-", "AIza"]
        .map(|start| format!("{start}{tail}"))
        .to_vec();
    tokens.extend([format!("AKIA{}", "A1".repeat(8)), format!("eyJ{tail}.eyJ{tail}.{tail}")]);
    tokens
}

#[test]
fn secrets_are_replaced_in_plain_text_and_in_json() {
    for secret in tokens().into_iter().chain([KEY.into(), private_key()]) {
        let text = format!("{secret}\n{secret} é=\"{secret}\"\t{secret}");
        let expected = text.replace(&secret, "[redacted]");
        assert_eq!(redactor().redact(&text), expected);
        let json = serde_json::json!([text, "next"]).to_string();
        assert_eq!(redactor().redact(&json), serde_json::json!([expected, "next"]).to_string());
    }
}

#[test]
fn headers_and_addresses_keep_all_but_the_secret() {
    for text in
        ["Authorization: Bearer @", "{\"authorization\": \"bearer @\"}", "postgres://me:@%40db/x"]
    {
        let with = |secret| text.replace('@', secret).replace("%40", "@");
        assert_eq!(redactor().redact(&with("hunter2hunter2")), with("[redacted]"));
    }
}

#[test]
fn ordinary_text_and_job_tokens_are_left_alone() {
    let code = format!(
        "let (a, b) = (\"{}\", some_function_name(), \"{}\");",
        marker("BEGIN"),
        marker("END")
    );
    for text in [
        "a short task-with-a-rather-long-name-0123",
        "the bearer of bad news",
        "http://localhost:8080/a@b and ssh://git@host:22",
        "Authorization: Bearer withy-0123456789abcdef0123456789",
        "http://job:withy-0123456789abcdef@127.0.0.1:1",
        &code,
    ] {
        assert_eq!(redactor().redact(text), text);
        assert!(redactor().secrets(text.as_bytes()).is_empty());
    }
}

#[test]
fn a_private_key_that_is_cut_short_or_split_into_strings_is_still_found() {
    let key = private_key();
    let lines: Vec<_> = key.lines().collect();
    for json in [serde_json::json!([lines[..2].join("\n"), "next"]), serde_json::json!(lines)] {
        let text = json.to_string();
        let redacted = redactor().redact(&text);
        assert!(
            !redacted.contains("Ab1+") && serde_json::from_str::<Vec<String>>(&redacted).is_ok(),
            "{redacted}"
        );
        assert!(redactor().secrets(text.as_bytes()).contains(lines[1].as_bytes()));
    }
}

#[test]
fn shapes_are_neither_counted_nor_known() {
    let shapes = tokens().join(" ");
    assert_eq!(redactor().redact_known(&format!("{KEY} {shapes}")), format!("[redacted] {shapes}"));
    let content =
        [b"\xff\0", format!("{KEY} {shapes} {} {KEY}", private_key()).as_bytes()].concat();
    let key = private_key();
    let body = key.lines().filter(|line| !line.starts_with("-----") && line.len() > 4);
    assert_eq!(redactor().secrets(&content), body.chain([KEY]).map(Vec::from).collect());
    assert!(!format!("{:?}", redactor()).contains(KEY));
}

#[test]
fn a_name_tells_a_secret_from_a_pointer_to_one() {
    for name in ["GITHUB_TOKEN", "AWS_SECRET_ACCESS_KEY", "SECRET_KEY_BASE", "db_password"] {
        assert!(crate::names_a_secret(name), "{name}");
    }
    for name in ["KEYBOARD", "SSH_KEY_PATH", "TOKEN_URL", "PUBLIC_KEY", "GIT_CONFIG_KEY_0"] {
        assert!(!crate::names_a_secret(name), "{name}");
    }
}
