//! What was stored can always be read, and what can't be is reported and kept.

use std::fs;
use std::path::{Path, PathBuf};

use prost::Message;
use withy_proto::v1;
use withy_proto::v1::coordinator_client::CoordinatorClient;
use withy_proto::v1::record::Event;

use crate::kit::*;
use crate::released;

#[test]
fn a_run_that_was_stored_in_format_1_still_opens() {
    let mut world = World::without_coordinator();
    let id = install(&world, "format-1");
    world.enter("elsewhere");

    let run = world.withy(&format!("status {id} --json")).exits(0);
    assert_eq!(run.has("notes", "merged").has("lint", "failed")["status"], "partial");
    assert_contains(world.withy(&format!("report {id}")).exits(0), "Wrote the notes.");
    assert_contains(world.withy(&format!("logs {id} notes")).exits(0), "Buy milk.");
    assert_contains(world.withy(&format!("trace {id}")).exits(0), "execute_tool Write");
    assert_contains(world.withy(&format!("audit {id}")).exits(0), "notes.txt");
}

#[test]
fn a_plan_that_would_be_refused_today_opens_from_the_journal_but_not_from_a_client() {
    let mut world = World::new();
    let id = world.run(command("a", "touch a")).exits(0).id();
    world.stop_coordinator(Signal::TERM);
    let mut spec = None;
    edit_journal(&world, |journal| {
        let mut record = v1::Record::decode(&*journal.get(key(&id, 0)).unwrap().unwrap()).unwrap();
        let Some(Event::Started(started)) = &mut record.event else { panic!("{record:?}") };
        let plan = started.spec.as_mut().unwrap().plan.as_mut().unwrap();
        plan.settings.as_mut().unwrap().parallel = 5000;
        spec = started.spec.clone();
        journal.insert(key(&id, 0), record.encode_to_vec()).unwrap();
    });
    world.start_coordinator();

    world.withy(&format!("status {id} --json")).exits(0).has("a", "merged");

    let start = v1::StartRunRequest { spec, ..Default::default() };
    let resume = v1::ResumeRunRequest {
        run: Some(v1::RunName { name: id, ..Default::default() }),
        budget: Some(v1::Budget { max_tokens: Some(0), max_usd: None }),
        ..Default::default()
    };
    let refusals = block_on(async {
        let mut client = CoordinatorClient::new(withy_proto::dial(&world.socket()).await.unwrap());
        [
            (client.start_run(start.clone()).await.unwrap_err(), "`parallel` is out of range"),
            (client.check_spec(start).await.unwrap_err(), "`parallel` is out of range"),
            (client.resume_run(resume).await.unwrap_err(), "`max_tokens` is out of range"),
        ]
    });
    for (status, cause) in refusals {
        assert_eq!(status.code(), tonic::Code::InvalidArgument);
        assert_contains(status.message(), cause);
    }
}

#[test]
fn a_journal_that_cannot_be_read_is_set_aside_and_the_user_is_told() {
    for file in ["db", "conf", "format"] {
        let mut world = World::new();
        world.run(command("a", "touch a")).exits(0);
        world.stop_coordinator(Signal::TERM);
        fs::write(world.state().join("journal").join(file), "rubbish ".repeat(512)).unwrap();

        let told = world.withy("runs").refuses(&["is damaged", "journal.damaged-2"]);

        let [kept] = &set_aside(&world)[..] else { panic!("nothing was set aside:\n{told}") };
        assert!(kept.join(file).exists());
        world.start_coordinator();
        world.run(command("b", "touch b")).exits(0);
    }
}

#[test]
fn a_damaged_journal_is_reported_even_by_a_run_that_is_refused() {
    let mut world = World::new();
    world.run(command("a", "touch a")).exits(0);
    world.stop_coordinator(Signal::TERM);
    fs::write(world.state().join("journal/format"), "rubbish").unwrap();
    world.repo.write("plan.toml", "[[task]]\nid = 'b'\nrun = 'true'\n");

    world.withy("run plan.toml --base nowhere").refuses(&["is damaged", "nowhere"]);
}

#[test]
fn a_journal_that_lost_its_last_records_says_so_once_and_keeps_the_rest() {
    let mut world = World::new();
    let run = world.run(command("a", "touch a")).exits(0);
    world.stop_coordinator(Signal::TERM);
    fs::write(world.state().join("journal/format"), format!("1 {:020}\n", 1_000_000)).unwrap();

    world.withy("runs").refuses(&["lost its latest records"]);

    world.start_coordinator();
    assert_contains(world.withy("runs").exits(0), &run.id());
}

#[test]
fn a_journal_of_a_newer_format_is_refused_and_left_untouched() {
    let world = World::without_coordinator();
    let journal = world.state().join("journal");
    fs::create_dir_all(&journal).unwrap();
    fs::write(journal.join("format"), "2 and more").unwrap();

    world.withy("runs").refuses(&["format 2", "upgrade"]);

    assert_eq!(fs::read_to_string(journal.join("format")).unwrap(), "2 and more");
    assert_eq!(fs::read_dir(journal).unwrap().count(), 1);
    assert!(set_aside(&world).is_empty());
}

#[test]
fn an_unreadable_run_is_reported_and_the_others_are_listed() {
    let record =
        |version, event| v1::Record { version, at_us: 1, event: Some(event), ..Default::default() };
    let faults = [
        (Some(b"\xff\xff".to_vec()), "can't be read"),
        (Some(record(1, Event::Replied(7)).encode_to_vec()), "position 7"),
        (Some(record(1, Event::Leased(9)).encode_to_vec()), "job 9"),
        (Some(record(2, Event::Replied(0)).encode_to_vec()), "format 2"),
        (None, "record 1 is missing"),
    ];
    let mut world = World::new();
    let run = || world.run(command("a", "true")).exits(0).id();
    let (sound, damaged) = (run(), faults.each_ref().map(|_| run()));
    world.stop_coordinator(Signal::TERM);
    edit_journal(&world, |journal| {
        for (id, (bytes, _)) in damaged.iter().zip(&faults) {
            journal.fetch_and_update(key(id, 1), |_| bytes.clone()).unwrap();
        }
    });
    world.start_coordinator();

    // A list replays no run, so the damage is found when a run is opened.
    assert_eq!(items(world.withy("runs --json").exits(0).json()).len(), 6);
    for (id, (_, cause)) in damaged.iter().zip(faults) {
        world.withy(&format!("status {id}")).refuses(&[id, cause]);
    }

    let runs = world.withy("runs --json").exits(0);
    assert_eq!(items(runs.json()).iter().map(|it| string(&it["run"])).collect::<Vec<_>>(), [sound]);
    damaged.iter().for_each(|id| assert_contains(&runs.stderr, id));
}

#[test]
fn a_run_of_format_1_is_replayed_for_its_first_list_and_for_no_later_one() {
    let mut world = released::unpacked();
    let first = world.withy("runs --json").exits(0);
    world.stop_coordinator(Signal::TERM);

    edit_journal(&world, |journal| drop(journal.remove(key(released::HELD, 1)).unwrap()));

    world.start_coordinator();
    assert_eq!(world.withy("runs --json").exits(0).json(), first.json());
}

#[test]
fn a_summary_gives_way_to_later_records() {
    let mut world = pause_and_edit_transcript("true");
    let id = world.withy("status --json").id();
    world.stop_coordinator(Signal::TERM);
    let mut paused = None;
    edit_journal(&world, |journal| paused = journal.get(format!("o/{id}")).unwrap());
    world.start_coordinator();
    world.withy("resume").exits(0);
    world.stop_coordinator(Signal::TERM);

    // As if a withy that keeps no summaries had resumed it.
    edit_journal(&world, |journal| drop(journal.insert(format!("o/{id}"), paused.unwrap())));

    world.start_coordinator();
    assert_eq!(world.withy("runs --json").json()[0]["status"], "succeeded");
}

#[test]
fn a_run_that_is_stuck_in_its_resume_holds_up_no_other() {
    let world = pause_and_edit_transcript("mv a.jsonl kept; mkfifo a.jsonl");
    let id = world.withy("status --json").id();
    let folder = world.state().join(format!("runs/{id}/transcripts"));
    let resuming = world.start_withy(&format!("resume {id}"));
    // This returns once the coordinator, which holds the run's lock, is reading the pipe.
    let pipe = fs::File::options().write(true).open(folder.join("a.jsonl")).unwrap();

    world.run(command("b", "false")).exits(1);
    world.withy("dismiss").exits(0);
    assert_eq!(items(world.withy("runs --json").exits(0).json()).len(), 2);

    fs::rename(folder.join("kept"), folder.join("a.jsonl")).unwrap();
    drop(pipe);
    resuming.wait().exits(0);
}

/// Puts a fixture into the world's state, and gives its run's id.
fn install(world: &World, name: &str) -> String {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures").join(name);
    let entries = fs::read_to_string(fixture.join("journal.hex")).unwrap();
    edit_journal(world, |journal| {
        for (key, value) in entries.lines().map(|line| line.split_once(' ').unwrap()) {
            journal.insert(hex::decode(key).unwrap(), hex::decode(value).unwrap()).unwrap();
        }
    });
    world.home.sh(&format!("cp -R {:?} {:?}", fixture.join("runs"), world.state()));
    let run = fs::read_dir(fixture.join("runs")).unwrap().next().unwrap().unwrap();
    run.file_name().into_string().unwrap()
}

fn edit_journal(world: &World, edit: impl FnOnce(&sled::Db)) {
    let journal = sled::open(world.state().join("journal")).unwrap();
    edit(&journal);
    journal.flush().unwrap();
}

fn key(run: &str, number: u64) -> Vec<u8> {
    [format!("r/{run}/").as_bytes(), &number.to_be_bytes()].concat()
}

fn set_aside(world: &World) -> Vec<PathBuf> {
    let paths = fs::read_dir(world.state()).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.to_string_lossy().contains("journal.damaged-")).collect()
}

/// Pauses an agent in its third turn, and edits its transcript with a shell command.
fn pause_and_edit_transcript(edit: &str) -> World {
    let world = World::new();
    let gate = world.gate();
    let running = world.start(
        world.agent("a", [write("one", "1"), write("two", "2"), finish("Done.").behind(&gate)]),
    );
    gate.wait_for(1);
    running.stop(Signal::INT).exits(130);
    gate.open();
    world.home.sh(&format!("cd ../state/runs/*/transcripts && {edit}"));
    world
}

#[test]
fn a_damaged_or_missing_transcript_is_reported_and_its_agent_goes_on() {
    for (edit, kept) in
        [("sed '4s/.*/rubbish/' a.jsonl > new; mv new a.jsonl", 1), ("rm a.jsonl", 0)]
    {
        let world = pause_and_edit_transcript(edit);
        let run = world.withy("resume --json").exits(0);
        assert_eq!(run.files(), ["README.md", "one", "two"]);
        assert_contains(run["warnings"].to_string(), "damaged or lost");
        assert_contains(world.model.everything_from("a"), "Part of the record");
        assert_eq!(world.stored("rubbish").len(), kept);
    }
}

#[test]
fn a_transcript_of_a_newer_format_is_refused_and_the_run_stays_paused() {
    let world = pause_and_edit_transcript("echo '{\"version\":9}' >> a.jsonl");
    world.withy("resume").refuses(&["a.jsonl", "version 9"]);
    assert_eq!(world.withy("status --json")["status"], "paused");
}
