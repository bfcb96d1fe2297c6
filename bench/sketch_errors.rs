//! Measures each sketch's error over many seeds, and prints a line of JSON for each size.

use rand::prelude::*;
use serde_json::json;
use shardtop_core::sketch::{CountMin, Distinct, Estimate, MinHash, MisraGries};
use shardtop_core::{CountTable, Counts};

/// Each seed has keys of its own.
fn keys(seed: u64, range: std::ops::Range<u64>) -> Vec<[u8; 8]> {
    range.map(|key| (seed << 40 | key).to_le_bytes()).collect()
}

/// From pairs of relative error and whether the interval held.
fn report(sketch: &str, size: u64, trials: &[(f64, bool)], theory: f64) {
    let count = trials.len() as f64;
    let error = (trials.iter().map(|trial| trial.0.powi(2)).sum::<f64>() / count).sqrt();
    let coverage = trials.iter().filter(|trial| trial.1).count() as f64 / count;
    println!(
        "{}",
        json!({"sketch": sketch, "size": size, "error": error, "theory": theory, "coverage": coverage, "trials": count})
    );
}

fn trial(found: Estimate, truth: u64) -> (f64, bool) {
    (found.estimate as f64 / truth as f64 - 1.0, (found.lower..=found.upper).contains(&truth))
}

fn hyper_log_log() {
    let sizes: Vec<u64> = (0..=16).map(|step| 10f64.powf(f64::from(step) / 2.0) as u64).collect();
    let mut trials = vec![Vec::new(); sizes.len()];
    for seed in 0..400 {
        let (mut sketch, mut added) = (Distinct::default(), 0);
        for (&size, trials) in
            sizes.iter().zip(&mut trials).filter(|(size, _)| **size <= 10_000_000 || seed < 100)
        {
            while added < size {
                let block = keys(seed, added..size.min(added + 4096));
                sketch.add_all(block.iter().map(|key| &key[..]));
                added += block.len() as u64;
            }
            trials.push(trial(sketch.estimate(), size));
        }
    }
    sizes
        .iter()
        .zip(&trials)
        .for_each(|(&size, trials)| report("HyperLogLog", size, trials, Distinct::RELATIVE_ERROR));
}

/// Two sets of one size that share half of their keys.
fn min_hash() -> shardtop_core::Result<()> {
    for size in [1000, 10_000, 30_000, 100_000, 1_000_000] {
        let compare = |seed| {
            let [a, b] = [0, size / 2].map(|start| {
                let mut sketch = MinHash::default();
                keys(seed, start..start + size).iter().for_each(|key| sketch.add(key));
                sketch
            });
            a.compare(&b).map(|found| trial(found.intersection, size / 2))
        };
        report(
            "MinHash",
            size,
            &(0..200).map(compare).collect::<Result<Vec<_>, _>>()?,
            (2.0f64 / 16_384.0).sqrt(),
        );
    }
    Ok(())
}

/// Errors as a share of the total, on Zipf 0.8 over ten million keys.
fn frequencies() -> Result<(), rand_distr::ZipfError> {
    let (mut random, zipf) = (StdRng::seed_from_u64(1), rand_distr::Zipf::new(1e7, 0.8)?);
    let (mut truth, mut count_min) = (CountTable::default(), CountMin::default());
    let mut summary = MisraGries::new(10_000, &Counts::default(), 0);
    for events in (100_000..=10_000_000u64).step_by(100_000) {
        let batch: Counts =
            (0..100_000).map(|_| (f64::to_le_bytes(zipf.sample(&mut random)), 1)).collect();
        batch.iter().for_each(|(key, weight)| count_min.add(key, weight));
        truth.add_counts(&batch);
        summary.add(&batch);
        if [1, 3, 10, 30, 100].contains(&(events / 100_000)) {
            let (likely, total) = (count_min.likely_error(), events as f64);
            let excess = truth.iter().map(|(key, count)| count_min.upper_bound(key) - count);
            report(
                "Count-Min",
                events,
                &Vec::from_iter(excess.map(|it| (it as f64 / total, it <= likely))),
                likely as f64 / total,
            );
            let leaders: Counts = truth
                .top(1000, &Default::default())
                .into_iter()
                .map(|it| it.into_entry())
                .collect();
            let lack = leaders
                .iter()
                .zip(summary.counts.lookup(&leaders))
                .map(|((_, count), lower)| count - lower);
            report(
                "Misra-Gries",
                events,
                &Vec::from_iter(lack.map(|it| (it as f64 / total, it <= summary.error))),
                1.0 / 10_001.0,
            );
        }
    }
    Ok(())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    hyper_log_log();
    min_hash()?;
    Ok(frequencies()?)
}
