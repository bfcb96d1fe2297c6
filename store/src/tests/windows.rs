use rand::prelude::*;
use shardtop_core::filter::KeyFilter;
use shardtop_core::model::{Group, Settings};
use shardtop_core::time::{self, DAY, HOUR, MINUTE};
use shardtop_core::{ErrorKind, Window};

use super::*;

struct Event {
    time: i64,
    host: u32,
    key: String,
    weight: u64,
}

/// Often on the edge of a minute, an hour or a day, or just before it.
fn random_time(random: &mut StdRng, now: i64) -> i64 {
    let age = *[HOUR, 5 * HOUR, 3 * DAY, 12 * DAY].choose(random).unwrap();
    let width = *[1, 1, MINUTE, HOUR, DAY].choose(random).unwrap();
    time::floor(now - random.random_range(0..age), width) - random.random_range(0..2)
}

fn write_events(store: &Store, random: &mut StdRng, now: i64, hosts: u32, all: &mut Vec<Event>) {
    let label_sets =
        (1..hosts).map(|host| [("host", host.to_string())].into_iter().collect()).collect();
    let mut groups = Vec::new();
    for _ in 0..random.random_range(1..500) {
        let (time, host) = (random_time(random, now), random.random_range(0..hosts));
        let key = random.random_range(0..90).min(random.random_range(0..90)).to_string();
        let weight = random.random_range(1..5);
        let counts = Some([(&key, weight)].into_iter().collect());
        groups.push(Group {
            time: Some(time),
            label_set: host,
            counts,
            missing: 1,
            whole_hour: false,
        });
        all.push(Event { time, host, key, weight });
    }
    write(store, Batch { label_sets, groups }).unwrap();
}

fn check_random_window(
    store: &Store,
    random: &mut StdRng,
    now: i64,
    events: &[Event],
    settings: Settings,
) {
    let [a, b] = [0; 2].map(|_| random_time(random, now));
    let asked = match random.random_range(0..4) {
        0 => Window::ALL,
        _ => Window { from: a.min(b), to: a.max(b) + 1 }.widened_to(MINUTE),
    };
    type Admits = fn(u32) -> bool;
    let conditions: [(&str, Admits); 4] = [
        ("", |_| true),
        ("host=2", |it| it == 2),
        ("host!=2", |it| it != 2),
        ("host>=3", |it| it >= 3),
    ];
    let (condition, admits) = *conditions.choose(random).unwrap();
    let keys =
        KeyFilter::new(["", "1"].choose(random).unwrap(), ["", "^2"].choose(random).unwrap())
            .unwrap();
    let conditions = condition.parse().into_iter().collect();
    let mut selection = Selection { window: asked, conditions, keys, now, stream: STREAM.into() };
    let view = loop {
        match store.select(&selection).map_err(|error| error.kind) {
            Err(ErrorKind::Restart(window)) => selection.window = window,
            outcome => break outcome.ok().unwrap(),
        }
    };
    // The store's clock runs on, and may have begun another hour.
    let (used, latest) = (selection.window, time::now());
    assert!(asked.widened_to(HOUR).covers(used) && used.to >= asked.to);
    assert!(used.from <= asked.from.max(settings.expired_before(latest)));
    assert!(used.from >= asked.from || asked.from < settings.hours_before(latest));

    let selected: Vec<_> =
        events.iter().filter(|it| used.contains(it.time) && admits(it.host)).collect();
    let mut truth = Truth::new();
    for event in selected.iter().filter(|event| selection.keys.admits(event.key.as_bytes())) {
        *truth.entry(event.key.clone().into()).or_default() += event.weight;
    }
    assert_source_is(&view.counts, &truth);
    assert_eq!(view.counts.total(), selected.iter().map(|event| event.weight).sum::<u64>());
    assert_eq!(view.missing, selected.len() as u64);
}

#[test]
fn windows_and_filters_equal_brute_force_through_roll_up_expiry_and_restart() {
    for seed in 0..12 {
        let (mut random, now) = (StdRng::seed_from_u64(seed), time::now());
        let (folder, hosts) = (tempfile::tempdir().unwrap(), [1, 3, 7][seed as usize % 3]);
        let (mut store, mut events, mut settings) =
            (open(folder.path()), Vec::new(), Settings::default());
        for step in 0..16 {
            match random.random_range(0..6) {
                _ if step == 8 => settings.minutes_kept_seconds = Some(2 * HOUR),
                _ if step == 12 => {
                    settings.retention_seconds = Some(random.random_range(HOUR..6 * DAY))
                }
                0 if step > 0 => block_on(store.flush()).unwrap(),
                1 if step > 0 => settle(&store),
                2 if step > 0 => store = (drop(store), open(folder.path())).1,
                _ => write_events(&store, &mut random, now, hosts, &mut events),
            }
            commit(&store, Kind::Configure(settings)).unwrap();
            if step == 14 {
                commit(&store, Kind::ExpireBefore(settings.expired_before(now))).unwrap();
            }
            for _ in 0..12 {
                check_random_window(&store, &mut random, now, &events, settings);
            }
        }
        let kept = events.iter().filter(|it| Some(it.time) >= store.streams()[0].expired_before);
        assert_eq!(store.streams()[0].total, kept.map(|event| event.weight).sum::<u64>());
    }
}

#[test]
fn a_long_window_reads_a_few_sums_and_old_minutes_become_hours() {
    let folder = tempfile::tempdir().unwrap();
    let (store, today) = (open(folder.path()), time::floor(time::now(), DAY));
    let settings = Settings { minutes_kept_seconds: Some(30 * DAY), ..Settings::default() };
    commit(&store, Kind::Configure(settings)).unwrap();
    let times = (today - 10 * DAY..today - 3 * DAY).step_by(10 * MINUTE as usize);
    let groups = times.map(|time| Group { time: Some(time), ..batch([("k", 1)]).groups.remove(0) });
    write(&store, Batch { label_sets: Vec::new(), groups: groups.collect() }).unwrap();
    settle(&store);
    let sections = |window| store.shared.state.read().parts(1, None, window).len();
    let base_sections = || store.shared.state.read().segments[0].base_entries().count();
    assert_eq!((sections(Window::ALL), base_sections()), (1, 7 * 24 * 6));
    assert_eq!(
        sections(Window { from: today - 9 * DAY - 2 * HOUR - 30 * MINUTE, to: today }),
        3 + 2 + 6
    );

    commit(&store, Kind::Configure(Settings::default())).unwrap();
    settle(&store);
    assert_eq!((sections(Window::ALL), base_sections()), (1, 7 * 24));
    assert_eq!(everything(&store), Ok([(b"k".to_vec(), 7 * 24 * 6)].into()));
}
