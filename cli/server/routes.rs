//! Everything that one port serves.

use std::sync::Arc;

use axum::Router;
use axum::routing::get;
use shardtop_core::{Error, Result};
use tonic::service::Routes;

use super::Node;
use super::metrics::Metrics;
use super::stack::{self, Policy};

pub async fn assemble(node: &Node, policy: Policy) -> Result<Router> {
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(shardtop_proto::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let broken = |cause| Error::internal(format!("cannot describe the services: {cause}"));
    let (health, health_service) = tonic_health::server::health_reporter();
    health.set_service_status("shardtop.v1.ShardTop", tonic_health::ServingStatus::Serving).await;
    let mut grpc = Routes::new(shardtop_coordinator::server(node.coordinator.clone()))
        .add_service(health_service)
        .add_service(reflection().build_v1().map_err(broken)?)
        .add_service(reflection().build_v1alpha().map_err(broken)?);
    match &node.shard {
        Some(shard) => grpc = grpc.add_service(shard.clone().into_server()),
        None => _ = tokio::spawn(node.coordinator.clone().watch_shards()),
    }
    let (metrics, coordinator) = (Arc::new(Metrics::default()), node.coordinator.clone());
    let scraped = metrics.clone();
    let routes = grpc
        .into_axum_router()
        .route("/metrics", get(async move || scraped.render(&coordinator.status().await)));
    Ok(stack::wrap(
        shardtop_coordinator::http::add_to(routes, node.coordinator.clone()),
        policy,
        metrics,
        node.memory,
    ))
}
