//! The stored format.

use withy_run::transcript::{Transcript, TranscriptError};

const VERSION_1: &str = r#"{"version":1,"kind":"command","label":"setup","command":"make","end":"exited with code 0","output":"ok\n"}
{"version":1,"kind":"brief","text":"Écris.\nNow."}
{"version":1,"kind":"reply","stop":"tool_use","usage":{"input_tokens":5,"cached_tokens":4,"cache_write_tokens":0,"output_tokens":3,"reasoning_tokens":0},"blocks":[{"type":"call","id":"c1","name":"Finish","arguments":"{}"}]}
{"version":1,"kind":"results","results":[{"call_id":"c1","output":"","is_error":false}],"claim":{"accepted":true,"ok":true,"summary":"done","files":null}}
{"version":1,"kind":"opening","text":"Mend it."}
{"version":1,"kind":"notice","text":"Hurry."}
"#;

#[test]
fn every_kind_of_line_is_written_as_it_was_read() {
    let transcript = Transcript::parse(VERSION_1.as_bytes()).unwrap();
    let written: String = transcript.entries().iter().map(|entry| entry.to_line() + "\n").collect();
    assert_eq!(written, VERSION_1);
}

#[test]
fn a_file_torn_at_any_byte_gives_its_whole_lines() {
    let bytes = VERSION_1.as_bytes();
    let all = Transcript::parse(bytes).unwrap();
    for length in 0..bytes.len() {
        let whole = bytes[..=length].iter().filter(|&&byte| byte == b'\n').count();
        let torn = Transcript::parse(&bytes[..length]).unwrap();
        assert_eq!(torn.entries(), &all.entries()[..whole], "{length}");
    }
}

#[test]
fn damage_is_reported_with_its_line() {
    for damage in ["{\"version\":1,\"ki", "{\"version\":1,\"kind\":\"brief\"}", "{}", "\0\0"] {
        let error = Transcript::parse(format!("{VERSION_1}{damage}\n{VERSION_1}").as_bytes());
        assert!(matches!(error, Err(TranscriptError::Damaged { line: 7, .. })), "{error:?}");
    }
}

#[test]
fn a_newer_version_is_refused_even_on_an_unended_last_line() {
    let text = format!("{VERSION_1}{{\"version\":2,\"kind\":\"summary\"}}");
    let error = Transcript::parse(text.as_bytes()).unwrap_err();
    assert!(matches!(error, TranscriptError::Newer { line: 7, version: 2 }));
    assert!(error.to_string().contains("use a newer withy"));
}
