use serde_json::Value;

use super::*;

fn schema() -> Value {
    serde_json::from_str(&crate::schema()).unwrap()
}

/// Every key under `schema`, with the TOML that leads to it and the TOML that closes that.
fn keys<'a>(
    schema: &'a Value,
    open: &str,
    close: &str,
) -> Vec<(&'a str, &'a Value, String, String)> {
    let mut found = Vec::new();
    for (key, own) in schema["properties"].as_object().into_iter().flatten() {
        let open = format!("{open}{key} = ");
        found.extend(keys(own, &format!("{open}{{ "), &format!(" }}{close}")));
        found.extend(keys(&own["items"], &format!("{open}[{{ "), &format!(" }}]{close}")));
        let named = &own["additionalProperties"];
        found.extend(keys(named, &format!("{open}{{ name = {{ "), &format!(" }} }}{close}")));
        found.push((key, own, open, close.to_owned()));
    }
    found
}

#[test]
fn every_key_refuses_a_value_of_another_type_by_its_name() {
    let schema = schema();
    let keys = keys(&schema, "", "");
    assert!(keys.len() > 100);
    for (key, own, open, close) in keys {
        let other = if own["type"] == "array" { "{}" } else { "[]" };
        for value in ["2000-01-01", other] {
            let files = Files::new();
            let is_plans = open.starts_with("task =") || open.starts_with("goal =");
            let line = format!("{open}{value}{close}");
            files.write(PLAN, COMMAND).write(if is_plans { PLAN } else { USER }, line);
            assert_says(&files.error(), &[&format!("`{key}` must be"), ".toml:1:"]);
        }
    }
}

#[test]
fn the_schema_describes_each_key_and_allows_no_other() {
    let schema = schema();
    for (key, own, open, _) in keys(&schema, "", "") {
        assert!(own["description"].is_string() || open.starts_with("hooks"), "{key}");
        for table in [own, &own["items"], &own["additionalProperties"]] {
            assert!(
                table["properties"].is_null() || table["additionalProperties"] == false,
                "{key}"
            );
        }
    }
    assert!(!crate::schema().contains("null"));
    let turns = &schema["properties"]["limits"]["properties"]["max_turns"];
    assert_eq!((&turns["minimum"], &turns["maximum"]), (&1.into(), &10_000.into()));
    assert!(turns["description"].as_str().unwrap().ends_with("The default is 90."));
}

#[test]
fn a_server_caps_each_of_a_tasks_limits_and_a_project_needs_trust_to_raise_it() {
    let schema = schema();
    let limits = &schema["properties"]["task"]["items"]["properties"]["limits"]["properties"];
    for (key, own) in limits.as_object().unwrap() {
        let [low, high] = match own["type"].as_str() {
            Some("integer") => ["minimum", "maximum"].map(|end| own[end].to_string()),
            Some("number") => ["1", "1000"].map(String::from),
            _ => ["'1s'", "'7d'"].map(String::from),
        };
        let [low, high] = [low, high].map(|value| format!("limits.{key} = {value}\n"));
        let plan = |line: &str| parse_plan(&format!("{line}{COMMAND}")).unwrap();
        let files = Files::new();
        files.write(USER, &low).write(PROJECT, &high);

        let ceiling = crate::load_ceiling(&[files.path(USER)]).unwrap();
        let (admitted, warnings) = ceiling.admit(plan(&high)).unwrap();
        assert_eq!(admitted.tasks(), plan(&low).tasks(), "{key}");
        assert_eq!(admitted.settings().limits, plan(&low).settings().limits, "{key}");
        assert!(warnings.concat().contains(key), "{key}");
        assert_eq!(crate::privileges(&files.sources).unwrap()[0].setting, format!("limits.{key}"));
    }
}
