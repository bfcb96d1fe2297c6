//! shardtop as users meet it: the binary, real processes and the client.
#![allow(clippy::unwrap_used)]

mod bad_input;
mod best;
mod crashes;
mod exactness;
mod fixture;
mod follow;
mod formats;
mod harness;
mod http;
mod jobs;
mod load;
mod members;
mod output;
mod real_data;
mod replicas;
mod security;
mod sketches;
mod streams;
mod windows;
