//! What a question is asked of. Files are counted into temporary shards, and from there on they
//! take the same path as a stream.

use std::path::PathBuf;

use jiff::tz::TimeZone;
use shardtop_client::Client;
use shardtop_core::filter::{Condition, KeyFilter};
use shardtop_core::sketch::Sketch;
use shardtop_core::{Error, Result, Window, time};
use shardtop_input::{InputFile, NGRAM_LABEL, Spec};
use shardtop_proto::v1 as pb;

use crate::connection::ConnectionArgs;
use crate::files::{Counted, Job, STREAM};
use crate::input_args::{InputArgs, input_files, parse_zone};
use crate::progress::Progress;
use crate::{RUNTIME, server};

#[derive(clap::Args, Clone)]
pub struct SubjectArgs {
    /// Files to read, plain or in gzip or zstd; `-` or none for standard input
    #[arg(value_name = "FILE", value_hint = clap::ValueHint::FilePath)]
    pub files: Vec<PathBuf>,
    /// Ask a stream of a running server, in place of files
    #[arg(long, short, value_name = "NAME", conflicts_with = "files")]
    pub stream: Option<String>,
    #[command(flatten)]
    pub shared: SharedArgs,
}

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Which events")]
pub struct SharedArgs {
    /// A window of this length that ends with the current minute, such as 24h
    #[arg(long, value_name = "LENGTH", conflicts_with_all = ["from", "to"])]
    pub last: Option<String>,
    /// The start of the window, such as 2024-03-04 or 2024-03-04T05:06:07Z
    #[arg(long, value_name = "TIME")]
    pub from: Option<String>,
    /// The end of the window, which is not part of it
    #[arg(long, value_name = "TIME")]
    pub to: Option<String>,
    /// The zone of times that name none
    #[arg(long, value_name = "ZONE", default_value = "UTC", value_parser = parse_zone)]
    tz: TimeZone,
    /// A label of the stream or a field of the file; also != ~REGEX < <= > >=; repeat it for "and"
    #[arg(long = "where", value_name = "NAME=VALUE")]
    pub conditions: Vec<Condition>,
    /// Answer without the shards that fail, and exit with status 3
    #[arg(long)]
    allow_partial: bool,
    /// How much memory to count files in; the rest spills to TMPDIR
    #[arg(long, value_name = "SIZE", default_value = "2GiB", value_parser = server::parse_memory)]
    memory: usize,
    #[command(flatten)]
    pub input: InputArgs,
    #[command(flatten)]
    connection: ConnectionArgs,
}

#[derive(clap::Args, Clone, Default)]
pub struct KeyFilterArgs {
    /// Only keys in which this finds a match
    #[arg(long = "match", value_name = "REGEX", allow_hyphen_values = true)]
    pub wanted: Option<String>,
    /// No keys in which this finds a match
    #[arg(long, value_name = "REGEX", allow_hyphen_values = true)]
    pub exclude: Option<String>,
}

/// Files, before they are counted.
pub struct Files {
    pub files: Vec<InputFile>,
    pub spec: Spec,
    pub memory: usize,
}

/// A server or temporary shards, and the scope to ask them about.
pub struct Subject {
    pub client: Client,
    pub scope: pb::Scope,
    pub counted: Option<Counted>,
}

impl SubjectArgs {
    /// `plan` fits the reading of files to the question.
    pub fn open(
        &self,
        keys: &KeyFilterArgs,
        plan: impl FnOnce(&mut Job) -> Result<()>,
    ) -> Result<Subject> {
        let (r#match, exclude) =
            (keys.wanted.clone().unwrap_or_default(), keys.exclude.clone().unwrap_or_default());
        KeyFilter::new(&r#match, &exclude)?;
        let shared = &self.shared;
        let scope = pb::Scope {
            r#match,
            exclude,
            allow_partial: shared.allow_partial,
            ..Default::default()
        };
        if let Some(stream) = &self.stream {
            if shared.input != InputArgs::default() {
                return Err(Error::invalid(
                    "a stream's keys were made by `ingest`; flags such as --field and --words are for files",
                ));
            }
            let r#where = shared.conditions.iter().map(Condition::to_string).collect();
            let scope = pb::Scope { stream: stream.clone(), r#where, ..scope };
            let scope = match &shared.last {
                // The coordinator's clock says when now is.
                Some(last) => pb::Scope { last: last.clone(), ..scope },
                None => with_window(scope, shared.window()?),
            };
            return Ok(Subject { client: shared.connection.client()?, scope, counted: None });
        }
        let mut files = self.read_files()?;
        // The length of a phrase is a label, not a field.
        let has_label = files.spec.has_ngram_label();
        let on_labels =
            files.spec.conditions.extract_if(.., |it| has_label && it.name == NGRAM_LABEL);
        let r#where = on_labels.map(|condition| condition.to_string()).collect();
        let mut job = Job::new(files, pb::Scope { stream: STREAM.into(), r#where, ..scope });
        plan(&mut job)?;
        job.run()
    }

    pub fn read_files(&self) -> Result<Files> {
        let shared = &self.shared;
        let spec =
            Spec { window: shared.window()?, ..shared.input.spec(&shared.conditions, &shared.tz)? };
        Ok(Files { files: input_files(&self.files)?, spec, memory: shared.memory })
    }
}

impl SharedArgs {
    fn window(&self) -> Result<Window> {
        let [last, from, to] =
            [&self.last, &self.from, &self.to].map(|flag| flag.clone().unwrap_or_default());
        shardtop_coordinator::window(
            &pb::Scope { last, from, to, ..Default::default() },
            time::now(),
            &self.tz,
        )
    }
}

pub fn with_window(scope: pb::Scope, window: Window) -> pb::Scope {
    let edge = |time, open| if time == open { String::new() } else { time::format(time) };
    pb::Scope {
        from: edge(window.from, Window::ALL.from),
        to: edge(window.to, Window::ALL.to),
        ..scope
    }
}

impl Subject {
    pub fn scope(&self) -> Option<pb::Scope> {
        Some(self.scope.clone())
    }

    pub fn wait<T>(&self, call: impl Future<Output = Result<T>>) -> Result<T> {
        let _progress = Progress::waiting();
        RUNTIME.block_on(call)
    }

    /// On files the window was applied while reading, to the second.
    pub fn fix_window(&self, window: &mut Option<pb::TimeWindow>) {
        if let Some(counted) = &self.counted {
            *window = counted.describe_window();
        }
    }

    /// The sketch that reading files has made, with the weight of its events and its one shard.
    pub fn take_sketch(&mut self) -> Option<(Sketch, u64, Option<pb::Shards>)> {
        let counted = self.counted.as_mut()?;
        Some((
            counted.sketch.take()?,
            counted.total,
            Some(pb::Shards { total: 1, failed: Vec::new() }),
        ))
    }

    /// The weight of the keys that a sieve kept from the shards, given the weight that they have.
    pub fn sifted_out(&self, total: u64) -> u64 {
        self.counted.as_ref().filter(|it| it.was_sifted).map_or(0, |it| it.total - total)
    }
}
