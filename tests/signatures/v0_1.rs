//! The types of the first release's public functions, methods, constants and fields. Never edit this file.

use fencepost_certs as certs;
use fencepost_cluster as cluster;
use fencepost_controller as controller;
use fencepost_manifests as manifests;
use fencepost_protocol::{Namespaces, Reason, Refusal, User, api, depth, job, names, path, registration, status};
use fencepost_webhook as webhook;
use serde_json::Value;

use super::is;

// fencepost-certs
const _: &str = certs::CA_FIELD;
const _: &str = certs::CERT_FIELD;
fn fields_of_certs_error(it: &certs::Error) {
    if let certs::Error::Cluster { 0: field, .. } = it { is::<cluster::Error>(&raw const *field); }
    if let certs::Error::Issue { 0: field, .. } = it { is::<rcgen::Error>(&raw const *field); }
}
fn fields_of_certs_lifetimes(it: &certs::Lifetimes) {
    is::<std::time::Duration>(&raw const it.ca);
    is::<std::time::Duration>(&raw const it.leaf);
}
fn fields_of_certs_origin(it: &certs::Origin) {
    if let certs::Origin::Secret { 0: field, .. } = it { is::<String>(&raw const *field); }
    if let certs::Origin::Files { cert: field, .. } = it { is::<std::path::PathBuf>(&raw const *field); }
    if let certs::Origin::Files { key: field, .. } = it { is::<std::path::PathBuf>(&raw const *field); }
}
fn certs_serving_is_trusted(it: &certs::Serving) -> bool { certs::Serving::is_trusted(it) }
fn certs_serving_expiry(it: &certs::Serving) -> u64 { certs::Serving::expiry(it) }
async fn certs_serving_loaded(it: &certs::Serving) { certs::Serving::loaded(it).await }
async fn certs_serving_follow(it: &certs::Serving, cluster: &cluster::Cluster, origin: certs::Origin, host: &str) { certs::Serving::follow(it, cluster, origin, host).await }
fn certs_bundle(current: &[u8], earlier: &[u8], now: std::time::SystemTime) -> Vec<u8> { certs::bundle(current, earlier, now) }
async fn certs_ensure(cluster: &cluster::Cluster, host: &str, lifetimes: certs::Lifetimes) -> Result<(Vec<u8>, std::time::SystemTime), certs::Error> { certs::ensure(cluster, host, lifetimes).await }
async fn certs_ensure_hash_key(cluster: &cluster::Cluster) -> Result<(), certs::Error> { certs::ensure_hash_key(cluster).await }
fn certs_expiry(pem: &[u8]) -> Option<std::time::SystemTime> { certs::expiry(pem) }
fn certs_provider() -> std::sync::Arc<rustls::crypto::CryptoProvider> { certs::provider() }

// fencepost-cluster
fn fields_of_cluster_cluster(it: &cluster::Cluster) {
    is::<kube::Client>(&raw const it.client);
    is::<String>(&raw const it.namespace);
}
async fn cluster_cluster_whoami(it: &cluster::Cluster) -> cluster::Result<String> { cluster::Cluster::whoami(it).await }
async fn cluster_cluster_lacking(it: &cluster::Cluster, permissions: Vec<cluster::access::Permission>) -> cluster::Result<Vec<cluster::access::Permission>> { cluster::Cluster::lacking(it, permissions).await }
async fn cluster_cluster_allows(it: &cluster::Cluster, user: &User, permission: &cluster::access::Permission) -> cluster::Result<bool> { cluster::Cluster::allows(it, user, permission).await }
async fn cluster_cluster_publish(it: &cluster::Cluster, notice: cluster::events::Notice) { cluster::Cluster::publish(it, notice).await }
async fn cluster_cluster_learn(it: &cluster::Cluster, namespace: &str, need: job::Need, facts: &mut job::Facts) -> cluster::Result<()> { cluster::Cluster::learn(it, namespace, need, facts).await }
async fn cluster_cluster_learn_status(it: &cluster::Cluster, writer: &User, needs: Vec<status::Need>, facts: &mut status::Facts) -> cluster::Result<()> { cluster::Cluster::learn_status(it, writer, needs, facts).await }
async fn cluster_cluster_job(it: &cluster::Cluster, namespace: &str, name: &str, uid: &str) -> cluster::Result<Option<job::Job>> { cluster::Cluster::job(it, namespace, name, uid).await }
async fn cluster_cluster_job_named(it: &cluster::Cluster, namespace: &str, name: &str) -> cluster::Result<Option<Value>> { cluster::Cluster::job_named(it, namespace, name).await }
async fn cluster_cluster_record(it: &cluster::Cluster, namespace: &str, name: &str) -> cluster::Result<Option<api::JobRecord>> { cluster::Cluster::record(it, namespace, name).await }
async fn cluster_cluster_namespace_labels(it: &cluster::Cluster, name: &str) -> cluster::Result<std::collections::BTreeMap<String, String>> { cluster::Cluster::namespace_labels(it, name).await }
async fn cluster_cluster_resolve(it: &cluster::Cluster, name: &str) -> cluster::Result<Vec<cluster::Resolved>> { cluster::Cluster::resolve(it, name).await }
async fn cluster_cluster_describe(it: &cluster::Cluster, resolved: &cluster::Resolved) -> cluster::Result<Option<registration::ServedVersion>> { cluster::Cluster::describe(it, resolved).await }
async fn cluster_cluster_read_config(it: &cluster::Cluster, namespace: &str, wanted: &[job::Wanted]) -> cluster::Result<job::Reading> { cluster::Cluster::read_config(it, namespace, wanted).await }
async fn cluster_cluster_content(it: &cluster::Cluster, namespace: &str, id: &api::SourceId) -> cluster::Result<Option<job::Content>> { cluster::Cluster::content(it, namespace, id).await }
fn cluster_cluster_api<K>(it: &cluster::Cluster, namespace: &str) -> kube::Api<K> where K: kube::Resource<DynamicType = (), Scope = k8s_openapi::NamespaceResourceScope> { cluster::Cluster::api(it, namespace) }
fn cluster_cluster_all<K: kube::Resource<DynamicType = ()>>(it: &cluster::Cluster) -> kube::Api<K> { cluster::Cluster::all(it) }
async fn cluster_cluster_send<T: serde::de::DeserializeOwned>(it: &cluster::Cluster, request: Result<http::Request<Vec<u8>>, kube::core::request::Error>) -> kube::Result<T> { cluster::Cluster::send(it, request).await }
fn cluster_cluster_may_guard(it: &cluster::Cluster, namespace: &str) -> bool { cluster::Cluster::may_guard(it, namespace) }
fn cluster_discovery_new(cluster: cluster::Cluster) -> cluster::Discovery { cluster::Discovery::new(cluster) }
fn cluster_discovery_forget(it: &mut cluster::Discovery) { cluster::Discovery::forget(it) }
async fn cluster_discovery_served(it: &mut cluster::Discovery, target: &api::Target) -> cluster::Result<registration::Served> { cluster::Discovery::served(it, target).await }
fn cluster_doing_doing<S: cluster::Doing<T>, T>(it: S, action: impl std::fmt::Display) -> cluster::Result<T> { cluster::Doing::doing(it, action) }
fn cluster_error_status<'s>(it: &'s cluster::Error) -> Option<&'s kube::core::Status> { cluster::Error::status(it) }
fn cluster_error_has_code(it: &cluster::Error, code: u16) -> bool { cluster::Error::has_code(it, code) }
fn fields_of_cluster_resolved(it: &cluster::Resolved) {
    is::<kube::core::ApiResource>(&raw const it.resource);
    is::<bool>(&raw const it.namespaced);
}
fn cluster_resolved_target(it: &cluster::Resolved) -> api::Target { cluster::Resolved::target(it) }
fn cluster_result<T>(it: cluster::Result<T>) -> Result<T, cluster::Error> { it }
fn cluster_access_permission_new(verb: &str, group: &str, resource: &str) -> cluster::access::Permission { cluster::access::Permission::new(verb, group, resource) }
fn cluster_access_permission_each<'a>(verbs: &'a [&str], group: &'a str, resource: &'a str) -> impl Iterator<Item = cluster::access::Permission> + 'a { cluster::access::Permission::each(verbs, group, resource) }
fn cluster_access_permission_within(it: cluster::access::Permission, namespace: &str) -> cluster::access::Permission { cluster::access::Permission::within(it, namespace) }
fn cluster_access_permission_named(it: cluster::access::Permission, name: &str) -> cluster::access::Permission { cluster::access::Permission::named(it, name) }
fn cluster_client(config: kube::Config) -> kube::Result<kube::Client> { cluster::client(config) }
const _: &str = cluster::events::COMPONENT;
fn fields_of_cluster_events_notice(it: &cluster::events::Notice) {
    is::<k8s_openapi::api::core::v1::ObjectReference>(&raw const it.about);
    is::<bool>(&raw const it.warning);
    is::<String>(&raw const it.reason);
    is::<String>(&raw const it.message);
}
fn cluster_named(name: &str) -> kube::runtime::watcher::Config { cluster::named(name) }
fn cluster_watch<K>(api: kube::Api<K>, config: kube::runtime::watcher::Config) -> impl futures::Stream<Item = kube::runtime::watcher::Event<K>> + Send where K: kube::Resource + Clone + serde::de::DeserializeOwned + std::fmt::Debug + Send + 'static { cluster::watch(api, config) }

// fencepost-controller
fn fields_of_controller_authority(it: &controller::Authority) {
    if let controller::Authority::Own { host: field, .. } = it { is::<String>(&raw const *field); }
    if let controller::Authority::Own { lifetimes: field, .. } = it { is::<certs::Lifetimes>(&raw const *field); }
    if let controller::Authority::Secret { 0: field, .. } = it { is::<String>(&raw const *field); }
    if let controller::Authority::File { 0: field, .. } = it { is::<std::path::PathBuf>(&raw const *field); }
}
fn controller_registrar_new(cluster: cluster::Cluster, settings: controller::Settings) -> controller::Registrar { controller::Registrar::new(cluster, settings) }
async fn controller_registrar_pass(it: &mut controller::Registrar) -> Result<std::time::Duration, impl std::error::Error> { controller::Registrar::pass(it).await }
fn fields_of_controller_settings(it: &controller::Settings) {
    is::<registration::Install>(&raw const it.install);
    is::<registration::Endpoint>(&raw const it.endpoint);
    is::<controller::Authority>(&raw const it.authority);
    is::<std::time::Duration>(&raw const it.ca_overlap);
}
fn controller_permissions(namespace: &str, authority: &controller::Authority) -> Vec<cluster::access::Permission> { controller::permissions(namespace, authority) }
fn controller_start(cluster: cluster::Cluster, registrar: controller::Registrar, registry: &mut prometheus_client::registry::Registry) -> (impl Future<Output = ()>, impl Fn() -> Result<(), &'static str> + Clone) { controller::start(cluster, registrar, registry) }

// fencepost-manifests
const _: &str = manifests::IMAGE;
const _: &str = manifests::NAMESPACE;
fn manifests_render(namespace: &str, image: &str) -> String { manifests::render(namespace, image) }

// fencepost-protocol
fn namespaces_needs_labels(it: &Namespaces) -> bool { Namespaces::needs_labels(it) }
fn namespaces_contains(it: &Namespaces, name: &str, labels: &std::collections::BTreeMap<String, String>) -> bool { Namespaces::contains(it, name, labels) }
fn reason_code(it: Reason) -> u16 { Reason::code(it) }
fn fields_of_refusal(it: &Refusal) {
    is::<Reason>(&raw const it.reason);
    is::<String>(&raw const it.message);
}
fn fields_of_user(it: &User) {
    is::<String>(&raw const it.username);
    is::<String>(&raw const it.uid);
    is::<Vec<String>>(&raw const it.groups);
    is::<std::collections::BTreeMap<String, Vec<String>>>(&raw const it.extra);
}
fn fields_of_api_claim(it: &api::Claim) {
    is::<api::JobRef>(&raw const it.job);
    is::<api::Plan>(&raw const it.plan);
    is::<i64>(&raw const it.revision);
    is::<i64>(&raw const it.rerun);
    is::<String>(&raw const it.pod_selector);
    is::<Option<api::Outcome>>(&raw const it.outcome);
}
fn fields_of_api_completion(it: &api::Completion) {
    is::<api::JobRef>(&raw const it.job);
    is::<api::Plan>(&raw const it.plan);
    is::<api::Outcome>(&raw const it.outcome);
    is::<k8s_openapi::jiff::Timestamp>(&raw const it.time);
}
fn fields_of_api_condition(it: &api::Condition) {
    is::<String>(&raw const it.kind);
    is::<api::Truth>(&raw const it.status);
    is::<String>(&raw const it.reason);
    is::<String>(&raw const it.message);
    is::<k8s_openapi::jiff::Timestamp>(&raw const it.last_transition_time);
    is::<Option<i64>>(&raw const it.observed_generation);
}
fn fields_of_api_config(it: &api::Config) {
    is::<Vec<api::SourceKind>>(&raw const it.kinds);
    is::<api::Delivery>(&raw const it.delivery);
}
fn fields_of_api_exempt(it: &api::Exempt) {
    is::<Vec<String>>(&raw const it.users);
    is::<Vec<String>>(&raw const it.groups);
}
fn fields_of_api_guard_status(it: &api::GuardStatus) {
    is::<Option<i64>>(&raw const it.observed_generation);
    is::<Vec<api::Condition>>(&raw const it.conditions);
    is::<Vec<String>>(&raw const it.unfiltered_rules);
}
fn api_guard_status_next(it: &api::GuardStatus, generation: Option<i64>, fault: Option<&registration::NotReady>, unfiltered_rules: Vec<String>, now: k8s_openapi::jiff::Timestamp) -> api::GuardStatus { api::GuardStatus::next(it, generation, fault, unfiltered_rules, now) }
fn fields_of_api_job_guard(it: &api::JobGuard) {
    is::<k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta>(&raw const it.metadata);
    is::<api::JobGuardSpec>(&raw const it.spec);
    is::<Option<api::GuardStatus>>(&raw const it.status);
}
fn api_job_guard_new(name: &str, spec: api::JobGuardSpec) -> api::JobGuard { api::JobGuard::new(name, spec) }
fn fields_of_api_job_guard_spec(it: &api::JobGuardSpec) {
    is::<api::Mode>(&raw const it.mode);
    is::<Option<k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector>>(&raw const it.object_selector);
    is::<Option<k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector>>(&raw const it.namespace_selector);
    is::<Option<api::OwnerKind>>(&raw const it.owner);
    is::<i32>(&raw const it.priority);
    is::<api::FailurePolicy>(&raw const it.failure_policy);
    is::<api::Policy>(&raw const it.policy);
    is::<Option<api::Task>>(&raw const it.task);
}
fn fields_of_api_job_record(it: &api::JobRecord) {
    is::<k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta>(&raw const it.metadata);
    is::<api::JobRecordSpec>(&raw const it.spec);
    is::<Option<api::JobRecordStatus>>(&raw const it.status);
}
fn api_job_record_new(name: &str, spec: api::JobRecordSpec) -> api::JobRecord { api::JobRecord::new(name, spec) }
fn fields_of_api_job_record_spec(it: &api::JobRecordSpec) {
    is::<Option<String>>(&raw const it.approved_plan_hash);
    is::<i64>(&raw const it.rerun);
}
fn fields_of_api_job_record_status(it: &api::JobRecordStatus) {
    is::<api::Plan>(&raw const it.plan);
    is::<Option<api::JobRef>>(&raw const it.latest);
    is::<Option<String>>(&raw const it.consumed_plan_hash);
    is::<Option<api::Claim>>(&raw const it.claim);
    is::<Option<api::Claim>>(&raw const it.previous_claim);
    is::<Option<api::Completion>>(&raw const it.completed);
    is::<Option<api::Outcome>>(&raw const it.last_outcome);
    is::<Vec<api::Run>>(&raw const it.history);
    is::<Vec<api::Condition>>(&raw const it.conditions);
}
fn fields_of_api_job_ref(it: &api::JobRef) {
    is::<String>(&raw const it.job_name);
    is::<String>(&raw const it.job_uid);
    is::<k8s_openapi::jiff::Timestamp>(&raw const it.stamped_at);
}
fn fields_of_api_owner_kind(it: &api::OwnerKind) {
    is::<String>(&raw const it.group);
    is::<String>(&raw const it.kind);
}
fn fields_of_api_plan(it: &api::Plan) {
    is::<String>(&raw const it.plan_hash);
    is::<String>(&raw const it.config_hash);
    is::<String>(&raw const it.workload_hash);
    is::<Vec<api::Source>>(&raw const it.sources);
}
fn api_plan_drift(it: &api::Plan, now: &[api::Source]) -> job::Drift { api::Plan::drift(it, now) }
fn fields_of_api_policy(it: &api::Policy) {
    is::<api::Config>(&raw const it.config);
    is::<api::Superseded>(&raw const it.superseded);
    is::<api::Runs>(&raw const it.runs);
}
fn fields_of_api_predicate_spec(it: &api::PredicateSpec) {
    is::<Option<Vec<String>>>(&raw const it.users);
    is::<Option<Vec<String>>>(&raw const it.groups);
    is::<Option<String>>(&raw const it.path);
    is::<Option<api::Operator>>(&raw const it.operator);
    is::<Vec<String>>(&raw const it.values);
    is::<Option<api::Side>>(&raw const it.of);
}
fn fields_of_api_problem(it: &api::Problem) {
    is::<String>(&raw const it.field);
    is::<String>(&raw const it.message);
}
fn api_problem_join(problems: &[api::Problem]) -> String { api::Problem::join(problems) }
fn fields_of_api_rule_spec(it: &api::RuleSpec) {
    is::<String>(&raw const it.name);
    is::<Vec<api::PredicateSpec>>(&raw const it.when);
    is::<Vec<api::PredicateSpec>>(&raw const it.unless);
    is::<Option<api::Action>>(&raw const it.action);
}
fn api_rule_spec_needs_lease(it: &api::RuleSpec) -> bool { api::RuleSpec::needs_lease(it) }
fn fields_of_api_run(it: &api::Run) {
    is::<api::JobRef>(&raw const it.job);
    is::<String>(&raw const it.plan_hash);
    is::<api::Outcome>(&raw const it.outcome);
    is::<Option<api::Outcome>>(&raw const it.repeats);
    is::<k8s_openapi::jiff::Timestamp>(&raw const it.time);
}
fn fields_of_api_runs(it: &api::Runs) {
    is::<api::Repeat>(&raw const it.repeat);
    is::<api::OnRepeat>(&raw const it.on_repeat);
    is::<api::Approval>(&raw const it.approval);
}
fn fields_of_api_source(it: &api::Source) {
    is::<api::SourceId>(&raw const it.id);
    is::<Option<std::collections::BTreeSet<String>>>(&raw const it.keys);
    is::<Option<String>>(&raw const it.digest);
    is::<Option<String>>(&raw const it.key_id);
}
fn fields_of_api_source_id(it: &api::SourceId) {
    is::<api::SourceKind>(&raw const it.kind);
    is::<String>(&raw const it.name);
}
fn api_source_kind_resource(it: api::SourceKind) -> &'static str { api::SourceKind::resource(it) }
fn fields_of_api_status_guard(it: &api::StatusGuard) {
    is::<k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta>(&raw const it.metadata);
    is::<api::StatusGuardSpec>(&raw const it.spec);
    is::<Option<api::GuardStatus>>(&raw const it.status);
}
fn api_status_guard_new(name: &str, spec: api::StatusGuardSpec) -> api::StatusGuard { api::StatusGuard::new(name, spec) }
fn fields_of_api_status_guard_spec(it: &api::StatusGuardSpec) {
    is::<api::Target>(&raw const it.target);
    is::<api::Mode>(&raw const it.mode);
    is::<Option<k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector>>(&raw const it.namespace_selector);
    is::<Option<k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector>>(&raw const it.object_selector);
    is::<api::FailurePolicy>(&raw const it.failure_policy);
    is::<Option<api::DenyAs>>(&raw const it.deny_as);
    is::<Option<api::Exempt>>(&raw const it.exempt);
    is::<Vec<api::RuleSpec>>(&raw const it.rules);
}
fn fields_of_api_superseded(it: &api::Superseded) {
    is::<api::SupersededAction>(&raw const it.action);
    is::<Vec<api::AlsoWhen>>(&raw const it.also_when);
}
fn fields_of_api_target(it: &api::Target) {
    is::<String>(&raw const it.group);
    is::<String>(&raw const it.resource);
    is::<Vec<String>>(&raw const it.versions);
}
fn fields_of_api_task(it: &api::Task) {
    is::<api::TaskBy>(&raw const it.by);
    is::<Vec<String>>(&raw const it.labels);
}
fn api_crds() -> [k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition; 3] { api::crds() }
fn api_decode<K: kube::CustomResourceExt + serde::de::DeserializeOwned>(object: &Value) -> Result<K, Vec<api::Problem>> { api::decode(object) }
const _: usize = depth::STACK_SIZE;
fn depth_parse<'de, S: serde::de::DeserializeSeed<'de> + Copy>(text: &'de str, seed: S) -> serde_json::Result<S::Value> { depth::parse(text, seed) }
fn fields_of_job_drift(it: &job::Drift) {
    if let job::Drift::Changed { 0: field, .. } = it { is::<Vec<api::SourceId>>(&raw const *field); }
    if let job::Drift::Deleted { 0: field, .. } = it { is::<api::SourceId>(&raw const *field); }
}
fn fields_of_job_edit(it: &job::Edit) {
    if let job::Edit::Stamp { 0: field, .. } = it { is::<Box<job::Stamp>>(&raw const *field); }
    if let job::Edit::Resume { 0: field, .. } = it { is::<Box<job::Stamp>>(&raw const *field); }
    if let job::Edit::Acknowledge { 0: field, .. } = it { is::<api::Outcome>(&raw const *field); }
    if let job::Edit::Label { 0: field, .. } = it { is::<std::collections::BTreeMap<String, String>>(&raw const *field); }
    if let job::Edit::Skip { 0: field, .. } = it { is::<Option<api::Outcome>>(&raw const *field); }
}
fn job_edit_is_status(it: &job::Edit) -> bool { job::Edit::is_status(it) }
fn job_edit_drop_finalizer() -> Value { job::Edit::drop_finalizer() }
fn job_edit_fallback(patch: Value) -> Option<Value> { job::Edit::fallback(patch) }
fn job_edit_announcement(it: &job::Edit, job: &job::Job) -> Option<(api::Outcome, String)> { job::Edit::announcement(it, job) }
fn job_edit_patch(it: &job::Edit, job: &job::Job, now: k8s_openapi::jiff::Timestamp) -> Value { job::Edit::patch(it, job, now) }
fn fields_of_job_explanation(it: &job::Explanation) {
    is::<bool>(&raw const it.fine);
    is::<Vec<String>>(&raw const it.facts);
    is::<Vec<String>>(&raw const it.next);
}
fn job_explanation_of_job(job: &job::Job, live: Option<&[api::Source]>, namespace: &str) -> job::Explanation { job::Explanation::of_job(job, live, namespace) }
fn job_explanation_with_record(it: job::Explanation, name: &str, record: &job::Record) -> job::Explanation { job::Explanation::with_record(it, name, record) }
fn fields_of_job_facts(it: &job::Facts) {
    is::<Option<Option<job::Record>>>(&raw const it.record);
    is::<Option<job::Reading>>(&raw const it.config);
    is::<Option<job::Pods>>(&raw const it.pods);
    is::<std::collections::BTreeMap<String, job::Standing>>(&raw const it.standings);
    is::<bool>(&raw const it.pinned);
    is::<bool>(&raw const it.homeless);
}
fn job_guard_compile(guard: &api::JobGuard) -> Result<job::Guard, Vec<api::Problem>> { job::Guard::compile(guard) }
fn job_guard_name<'s>(it: &'s job::Guard) -> &'s str { job::Guard::name(it) }
fn job_guard_spec<'s>(it: &'s job::Guard) -> &'s api::JobGuardSpec { job::Guard::spec(it) }
fn job_guard_failure_policy(it: &job::Guard) -> api::FailurePolicy { job::Guard::failure_policy(it) }
fn job_guard_policy(it: &job::Guard) -> api::Policy { job::Guard::policy(it) }
fn job_guard_namespaces<'s>(it: &'s job::Guard) -> &'s Namespaces { job::Guard::namespaces(it) }
fn job_guard_rank<G: std::ops::Deref<Target = job::Guard>>(guards: impl IntoIterator<Item = G>, job: &Value) -> Vec<G> { job::Guard::rank(guards, job) }
const _: &str = job::HashKey::FIELD;
const _: usize = job::HashKey::LENGTH;
fn job_hash_key_from_secret(secret: &k8s_openapi::api::core::v1::Secret) -> Option<job::HashKey> { job::HashKey::from_secret(secret) }
fn fields_of_job_job(it: &job::Job) {
    is::<String>(&raw const it.name);
    is::<String>(&raw const it.uid);
    is::<job::Stamp>(&raw const it.stamp);
    is::<Option<job::Owner>>(&raw const it.owner);
    is::<job::Presence>(&raw const it.presence);
    is::<job::Progress>(&raw const it.progress);
    is::<bool>(&raw const it.suspended);
}
fn job_job_read(job: &Value) -> Option<job::Job> { job::Job::read(job) }
fn job_job_never_started(it: &job::Job) -> bool { job::Job::never_started(it) }
fn job_job_reads_as(it: &job::Job, other: &job::Job) -> bool { job::Job::reads_as(it, other) }
fn job_job_source_ids<'s>(it: &'s job::Job) -> impl Iterator<Item = &'s api::SourceId> { job::Job::source_ids(it) }
fn job_job_stamped_sources(it: &job::Job) -> Vec<job::Wanted> { job::Job::stamped_sources(it) }
fn job_job_is_current(it: &job::Job, live: &job::Reading) -> bool { job::Job::is_current(it, live) }
fn fields_of_job_need(it: &job::Need) {
    if let job::Need::Record { 0: field, .. } = it { is::<String>(&raw const *field); }
    if let job::Need::Config { 0: field, .. } = it { is::<Vec<job::Wanted>>(&raw const *field); }
    if let job::Need::ConfigUnlessStill { 0: field, .. } = it { is::<Vec<api::Source>>(&raw const *field); }
    if let job::Need::Pods { 0: field, .. } = it { is::<String>(&raw const *field); }
    if let job::Need::Standing { 0: field, .. } = it { is::<api::JobRef>(&raw const *field); }
}
fn fields_of_job_owner(it: &job::Owner) {
    is::<String>(&raw const it.api_version);
    is::<String>(&raw const it.kind);
    is::<String>(&raw const it.name);
    is::<String>(&raw const it.uid);
}
fn job_owner_of(metadata: &Value) -> Option<job::Owner> { job::Owner::of(metadata) }
fn job_pods_count(pods: &[k8s_openapi::api::core::v1::Pod]) -> job::Pods { job::Pods::count(pods) }
fn fields_of_job_progress(it: &job::Progress) {
    if let job::Progress::Complete { 0: field, .. } = it { is::<k8s_openapi::jiff::Timestamp>(&raw const *field); }
    if let job::Progress::Failed { 0: field, .. } = it { is::<k8s_openapi::jiff::Timestamp>(&raw const *field); }
}
fn job_progress_shows_success(it: job::Progress) -> bool { job::Progress::shows_success(it) }
fn job_progress_finished_at(it: job::Progress) -> Option<k8s_openapi::jiff::Timestamp> { job::Progress::finished_at(it) }
fn fields_of_job_reading(it: &job::Reading) {
    is::<Vec<api::Source>>(&raw const it.sources);
}
fn job_reading_new<'a>(namespace: &str, key: Option<&job::HashKey>, found: impl IntoIterator<Item = (&'a job::Wanted, Option<job::Content>)>) -> job::Reading { job::Reading::new(namespace, key, found) }
fn fields_of_job_record(it: &job::Record) {
    is::<api::JobRecordSpec>(&raw const it.spec);
    is::<api::JobRecordStatus>(&raw const it.status);
}
fn job_record_changes(it: &job::Record) -> Vec<String> { job::Record::changes(it) }
fn job_record_is_spent(it: &job::Record) -> bool { job::Record::is_spent(it) }
fn job_record_next_rerun(it: &job::Record) -> i64 { job::Record::next_rerun(it) }
fn fields_of_job_stamp(it: &job::Stamp) {
    is::<String>(&raw const it.guard);
    is::<String>(&raw const it.record);
    is::<api::Mode>(&raw const it.mode);
    is::<api::FailurePolicy>(&raw const it.failure_policy);
    is::<api::Policy>(&raw const it.policy);
    is::<k8s_openapi::jiff::Timestamp>(&raw const it.stamped_at);
    is::<api::Plan>(&raw const it.plan);
    is::<i64>(&raw const it.revision);
    is::<Option<job::Suspender>>(&raw const it.suspended_by);
    is::<Option<job::Wait>>(&raw const it.waiting_for);
    is::<bool>(&raw const it.released);
    is::<Option<String>>(&raw const it.superseded);
    is::<Option<api::Outcome>>(&raw const it.verdict);
    is::<Option<api::Outcome>>(&raw const it.outcome);
}
fn job_stamp_read(metadata: &Value) -> Option<job::Stamp> { job::Stamp::read(metadata) }
fn job_stamp_patch(it: &job::Stamp) -> Value { job::Stamp::patch(it) }
fn job_stamp_outage_policy(it: &job::Stamp) -> api::FailurePolicy { job::Stamp::outage_policy(it) }
fn job_standing_of(job: Option<&job::Job>) -> job::Standing { job::Standing::of(job) }
fn fields_of_job_wait(it: &job::Wait) {
    if let job::Wait::Source { 0: field, .. } = it { is::<String>(&raw const *field); }
    if let job::Wait::Job { 0: field, .. } = it { is::<String>(&raw const *field); }
}
fn job_wait_kind<'s>(it: &'s job::Wait) -> &'s str { job::Wait::kind(it) }
fn job_wait_is_brief(it: &job::Wait) -> bool { job::Wait::is_brief(it) }
fn fields_of_job_wanted(it: &job::Wanted) {
    is::<api::SourceId>(&raw const it.id);
}
fn fields_of_job_admit_admitted(it: &job::admit::Admitted) {
    is::<Value>(&raw const it.object);
    is::<Vec<String>>(&raw const it.warnings);
}
fn fields_of_job_admit_stop(it: &job::admit::Stop) {
    if let job::admit::Stop::Need { 0: field, .. } = it { is::<job::Need>(&raw const *field); }
    if let job::admit::Stop::Refuse { 0: field, .. } = it { is::<Refusal>(&raw const *field); }
}
fn fields_of_job_admit_update<'a>(it: &job::admit::Update<'a>) {
    is::<&'a Value>(&raw const it.stored);
    is::<&'a Value>(&raw const it.sent);
    is::<bool>(&raw const it.on_status);
    is::<bool>(&raw const it.by_controller);
}
fn job_admit_check_hold(job: &Value) -> Result<(), Refusal> { job::admit::check_hold(job) }
fn job_admit_create(guard: &job::Guard, sent: &Value, facts: &job::Facts, now: k8s_openapi::jiff::Timestamp) -> Result<job::admit::Admitted, job::admit::Stop> { job::admit::create(guard, sent, facts, now) }
fn job_admit_restored(update: job::admit::Update<'_>) -> Value { job::admit::restored(update) }
fn job_admit_unstamped(job: &Value) -> Value { job::admit::unstamped(job) }
fn job_admit_update(update: job::admit::Update<'_>, facts: &job::Facts) -> Result<job::admit::Admitted, job::admit::Stop> { job::admit::update(update, facts) }
fn job_has_finalizer(metadata: &Value) -> bool { job::has_finalizer(metadata) }
fn job_pin_copy(job: &job::Job, source: &api::Source, live: job::Content) -> Option<k8s_openapi::api::core::v1::ConfigMap> { job::pin::copy(job, source, live) }
fn job_pin_redirect(job: &job::Job, pod: &mut Value) { job::pin::redirect(job, pod) }
fn job_pin_sources(job: &job::Job) -> impl Iterator<Item = &api::Source> { job::pin::sources(job) }
fn job_pin_verify(source: &api::Source, stored: k8s_openapi::api::core::v1::ConfigMap) -> bool { job::pin::verify(source, stored) }
fn fields_of_job_record_upkeep(it: &job::record::Upkeep) {
    if let job::record::Upkeep::Write { 0: field, .. } = it { is::<Box<api::JobRecordStatus>>(&raw const *field); }
    if let job::record::Upkeep::Rest { 0: field, .. } = it { is::<Option<k8s_openapi::jiff::Timestamp>>(&raw const *field); }
}
fn job_record_check_status_writer(writer: &str, controller: &str) -> Result<(), Refusal> { job::record::check_status_writer(writer, controller) }
fn job_record_unapproved(sent: &Value) -> Value { job::record::unapproved(sent) }
fn job_record_upkeep(status: &api::JobRecordStatus, unused_since: Option<k8s_openapi::jiff::Timestamp>, facts: &job::Facts, now: k8s_openapi::jiff::Timestamp) -> Result<job::record::Upkeep, job::Need> { job::record::upkeep(status, unused_since, facts, now) }
fn fields_of_job_settle_step(it: &job::settle::Step) {
    if let job::settle::Step::WriteRecord { 0: field, .. } = it { is::<Box<api::JobRecordStatus>>(&raw const *field); }
    if let job::settle::Step::Edit { 0: field, .. } = it { is::<job::Edit>(&raw const *field); }
    if let job::settle::Step::Delete { 0: field, .. } = it { is::<job::settle::Propagation>(&raw const *field); }
}
fn job_settle_next(job: &job::Job, facts: &job::Facts, now: k8s_openapi::jiff::Timestamp) -> Result<job::settle::Step, job::Need> { job::settle::next(job, facts, now) }
fn job_summary(spec: &Value) -> Vec<String> { job::summary(spec) }
const _: &str = names::CLAIM;
const _: &str = names::CONFIGURATION;
const _: &str = names::CONFIG_HASH;
const _: &str = names::EXTRA_SOURCES;
const _: &str = names::FINALIZER;
const _: &str = names::GROUP;
const _: &str = names::IGNORE;
const _: &str = names::KEY_SECRET;
const _: &str = names::OVERRIDE_MANAGER;
const _: &str = names::PINNED;
const _: &str = names::READ_FROM;
const _: &str = names::TLS_SECRET;
fn names_is_label(text: &str) -> bool { names::is_label(text) }
fn names_is_subdomain(text: &str) -> bool { names::is_subdomain(text) }
fn names_unguarded_namespaces(own: &str) -> [&str; 2] { names::unguarded_namespaces(own) }
fn fields_of_path_schema(it: &path::Schema) {
    is::<Value>(&raw const it.root);
    is::<serde_json::Map<String, Value>>(&raw const it.definitions);
}
fn registration_cause_may_pass_unseen(it: registration::Cause) -> bool { registration::Cause::may_pass_unseen(it) }
fn fields_of_registration_endpoint(it: &registration::Endpoint) {
    if let registration::Endpoint::Service { 0: field, .. } = it { is::<String>(&raw const *field); }
    if let registration::Endpoint::Url { 0: field, .. } = it { is::<String>(&raw const *field); }
}
fn fields_of_registration_entry(it: &registration::Entry) {
    is::<status::Phase>(&raw const it.phase);
    is::<String>(&raw const it.name);
}
fn registration_entry_of_phase<'a>(entries: &[&'a registration::Entry], phase: status::Phase) -> Vec<&'a registration::Entry> { registration::Entry::of_phase(entries, phase) }
fn registration_entry_render(it: &registration::Entry, install: &registration::Install, endpoint: &registration::Endpoint, ca_bundle: &[u8]) -> Value { registration::Entry::render(it, install, endpoint, ca_bundle) }
fn registration_entry_fixed(install: &registration::Install) -> Vec<registration::Entry> { registration::Entry::fixed(install) }
fn fields_of_registration_guard_ref(it: &registration::GuardRef) {
    is::<String>(&raw const it.name);
    is::<String>(&raw const it.uid);
    is::<i64>(&raw const it.generation);
}
fn registration_guard_ref_of(guard: &impl kube::Resource) -> registration::GuardRef { registration::GuardRef::of(guard) }
fn registration_guard_ref_covers(it: &registration::GuardRef, other: &registration::GuardRef) -> bool { registration::GuardRef::covers(it, other) }
fn fields_of_registration_install(it: &registration::Install) {
    is::<String>(&raw const it.namespace);
    is::<String>(&raw const it.controller);
}
fn fields_of_registration_not_ready(it: &registration::NotReady) {
    is::<registration::Cause>(&raw const it.cause);
    is::<String>(&raw const it.message);
}
fn registration_not_ready_rejected(answer: &str) -> registration::NotReady { registration::NotReady::rejected(answer) }
fn fields_of_registration_registration(it: &registration::Registration) {
    is::<Vec<registration::Entry>>(&raw const it.entries);
    is::<Vec<String>>(&raw const it.unfiltered_rules);
}
fn registration_registration_of_status_guard(guard: &status::Guard, reference: &registration::GuardRef, served: &registration::Served, install: &registration::Install) -> Result<registration::Registration, registration::NotReady> { registration::Registration::of_status_guard(guard, reference, served, install) }
fn registration_registration_outgoing<'a>(it: &registration::Registration, stored: impl Iterator<Item = &'a Value>) -> Vec<registration::Entry> { registration::Registration::outgoing(it, stored) }
fn registration_registration_of_job_guard(guard: &job::Guard, reference: registration::GuardRef, install: &registration::Install) -> registration::Registration { registration::Registration::of_job_guard(guard, reference, install) }
fn fields_of_registration_route(it: &registration::Route) {
    if let registration::Route::Status { guard: field, .. } = it { is::<registration::GuardRef>(&raw const *field); }
    if let registration::Route::Status { shape: field, .. } = it { is::<registration::Shape>(&raw const *field); }
    if let registration::Route::Status { phase: field, .. } = it { is::<status::Phase>(&raw const *field); }
    if let registration::Route::StampJob { 0: field, .. } = it { is::<Option<registration::GuardRef>>(&raw const *field); }
}
fn fields_of_registration_served(it: &registration::Served) {
    is::<bool>(&raw const it.custom);
    is::<Vec<registration::ServedVersion>>(&raw const it.versions);
}
fn registration_served_of_crd(crd: &Value) -> registration::Served { registration::Served::of_crd(crd) }
fn registration_served_shape(it: &registration::Served) -> registration::Shape { registration::Served::shape(it) }
fn registration_served_versions_for<'s>(it: &'s registration::Served, guard: &status::Guard) -> Result<Vec<&'s registration::ServedVersion>, registration::NotReady> { registration::Served::versions_for(it, guard) }
fn fields_of_registration_served_version(it: &registration::ServedVersion) {
    is::<String>(&raw const it.name);
    is::<bool>(&raw const it.status_subresource);
    is::<path::Schema>(&raw const it.schema);
}
fn fields_of_registration_shape(it: &registration::Shape) {
    is::<bool>(&raw const it.custom);
    is::<Vec<String>>(&raw const it.split);
}
fn registration_shape_door(it: &registration::Shape, version: &str, on_status: bool) -> status::Door { registration::Shape::door(it, version, on_status) }
fn fields_of_status_answer(it: &status::Answer) {
    if let status::Answer::Amend { 0: field, .. } = it { is::<Value>(&raw const *field); }
    if let status::Answer::Deny { 0: field, .. } = it { is::<Refusal>(&raw const *field); }
}
fn status_auditor_new(guards: Vec<status::Guard>, split: bool) -> (status::Auditor, Vec<String>) { status::Auditor::new(guards, split) }
fn status_auditor_forget_all(it: &mut status::Auditor) { status::Auditor::forget_all(it) }
fn status_auditor_forget(it: &mut status::Auditor, object: &Value) { status::Auditor::forget(it, object) }
fn status_auditor_count(it: &status::Auditor) -> usize { status::Auditor::count(it) }
fn status_auditor_see(it: &mut status::Auditor, new: Value, now: k8s_openapi::jiff::Timestamp) -> Vec<status::Sighting> { status::Auditor::see(it, new, now) }
fn fields_of_status_case(it: &status::Case) {
    is::<String>(&raw const it.name);
}
fn status_case_own_guard(it: &status::Case) -> Option<Value> { status::Case::own_guard(it) }
fn status_case_run(it: &status::Case, guard: &status::Guard, split: bool) -> status::CaseResult { status::Case::run(it, guard, split) }
fn fields_of_status_case_result(it: &status::CaseResult) {
    if let status::CaseResult::Failed { 0: field, .. } = it { is::<String>(&raw const *field); }
    if let status::CaseResult::NotJudged { 0: field, .. } = it { is::<String>(&raw const *field); }
}
fn status_door_between(old: &Value, new: &Value, split: Option<bool>) -> status::Door { status::Door::between(old, new, split) }
fn fields_of_status_facts(it: &status::Facts) {
    is::<std::collections::BTreeMap<status::Read, status::Seen>>(&raw const it.reads);
    is::<std::collections::BTreeMap<status::LeaseRef, Option<String>>>(&raw const it.holders);
}
fn status_guard_compile(guard: &api::StatusGuard) -> Result<status::Guard, Vec<api::Problem>> { status::Guard::compile(guard) }
fn status_guard_name<'s>(it: &'s status::Guard) -> &'s str { status::Guard::name(it) }
fn status_guard_spec<'s>(it: &'s status::Guard) -> &'s api::StatusGuardSpec { status::Guard::spec(it) }
fn status_guard_namespaces<'s>(it: &'s status::Guard) -> &'s Namespaces { status::Guard::namespaces(it) }
fn status_guard_failure_policy(it: &status::Guard) -> api::FailurePolicy { status::Guard::failure_policy(it) }
fn status_guard_fields<'s>(it: &'s status::Guard) -> Option<&'s std::collections::BTreeSet<String>> { status::Guard::fields(it) }
fn status_guard_status_fields<'s>(it: &'s status::Guard, phase: status::Phase) -> Option<std::collections::BTreeSet<&'s str>> { status::Guard::status_fields(it, phase) }
fn status_guard_check_paths(it: &status::Guard, schema: &path::Schema) -> Vec<api::Problem> { status::Guard::check_paths(it, schema) }
fn status_guard_passes_in_part(it: &status::Guard, write: &status::Write, phase: status::Phase) -> bool { status::Guard::passes_in_part(it, write, phase) }
fn status_guard_judge(it: &status::Guard, write: &status::Write, phase: Option<status::Phase>, facts: &status::Facts) -> status::Verdict { status::Guard::judge(it, write, phase, facts) }
fn status_guard_judge_ahead(it: &status::Guard, write: &status::Write, phase: status::Phase, facts: &status::Facts) -> status::Verdict { status::Guard::judge_ahead(it, write, phase, facts) }
fn status_guard_selects(it: &status::Guard, object: &Value, namespace_labels: Option<&std::collections::BTreeMap<String, String>>) -> bool { status::Guard::selects(it, object, namespace_labels) }
fn status_guard_enforcing(it: status::Guard) -> status::Guard { status::Guard::enforcing(it) }
fn fields_of_status_lease_ref(it: &status::LeaseRef) {
    is::<String>(&raw const it.namespace);
    is::<String>(&raw const it.name);
}
fn fields_of_status_need(it: &status::Need) {
    if let status::Need::Read { 0: field, .. } = it { is::<status::Read>(&raw const *field); }
    if let status::Need::Lease { 0: field, .. } = it { is::<status::LeaseRef>(&raw const *field); }
}
fn fields_of_status_read(it: &status::Read) {
    is::<status::ReadKind>(&raw const it.kind);
    is::<String>(&raw const it.namespace);
    is::<String>(&raw const it.name);
    is::<String>(&raw const it.at);
}
fn fields_of_status_read_kind(it: &status::ReadKind) {
    if let status::ReadKind::Source { 0: field, .. } = it { is::<api::SourceKind>(&raw const *field); }
}
fn status_read_kind_group_resource(it: status::ReadKind) -> (&'static str, &'static str) { status::ReadKind::group_resource(it) }
fn fields_of_status_sighting(it: &status::Sighting) {
    is::<status::Symptom>(&raw const it.finding);
    is::<String>(&raw const it.object);
    is::<String>(&raw const it.manager);
    is::<String>(&raw const it.detail);
}
fn fields_of_status_unjudged(it: &status::Unjudged) {
    is::<String>(&raw const it.rule);
    is::<status::Need>(&raw const it.need);
}
fn fields_of_status_verdict(it: &status::Verdict) {
    is::<status::Answer>(&raw const it.answer);
    is::<Vec<status::Violation>>(&raw const it.violations);
    is::<Vec<status::Unjudged>>(&raw const it.unjudged);
}
fn fields_of_status_violation(it: &status::Violation) {
    is::<String>(&raw const it.guard);
    is::<String>(&raw const it.rule);
    is::<api::Action>(&raw const it.action);
    is::<api::Mode>(&raw const it.mode);
    is::<String>(&raw const it.path);
    is::<Option<(String, String)>>(&raw const it.values);
    is::<String>(&raw const it.why);
}
fn status_violation_consequence(it: &status::Violation) -> &'static str { status::Violation::consequence(it) }
fn status_write_new(door: status::Door, user: User, stored: Option<Value>, sent: Value) -> status::Write { status::Write::new(door, user, stored, sent) }
fn status_write_user<'s>(it: &'s status::Write) -> &'s User { status::Write::user(it) }
fn status_write_object<'s>(it: &'s status::Write) -> &'s Value { status::Write::object(it) }
fn status_write_resend(it: &status::Write, sent: &Value, amended: Value) -> Value { status::Write::resend(it, sent, amended) }
fn status_strip(stored: Option<&Value>, sent: &Value) -> Value { status::strip(stored, sent) }
fn status_suggest(target: &api::Target, version: &registration::ServedVersion) -> String { status::suggest(target, version) }

// fencepost-webhook
fn fields_of_webhook_server(it: &webhook::Server) {
    is::<tokio::net::TcpListener>(&raw const it.listener);
    is::<Option<rustls::ServerConfig>>(&raw const it.tls);
    is::<axum::Router>(&raw const it.router);
    is::<std::time::Duration>(&raw const it.linger);
}
async fn webhook_server_serve(it: webhook::Server, stop: tokio_util::sync::CancellationToken) { webhook::Server::serve(it, stop).await }
fn webhook_webhook_router(it: &std::sync::Arc<webhook::Webhook>) -> axum::Router { webhook::Webhook::router(it) }
fn webhook_webhook_new(cluster: cluster::Cluster, controller: String, serving: std::sync::Arc<certs::Serving>, registry: &mut prometheus_client::registry::Registry) -> std::sync::Arc<webhook::Webhook> { webhook::Webhook::new(cluster, controller, serving, registry) }
fn webhook_webhook_permissions(namespace: &str, tls_secret: Option<&str>) -> Vec<cluster::access::Permission> { webhook::Webhook::permissions(namespace, tls_secret) }
async fn webhook_webhook_work(it: &webhook::Webhook) { webhook::Webhook::work(it).await }
fn webhook_webhook_readiness(it: &webhook::Webhook) -> Result<(), &'static str> { webhook::Webhook::readiness(it) }
fn webhook_tls_config(serving: std::sync::Arc<certs::Serving>, client_ca: Option<&[u8]>) -> Result<rustls::ServerConfig, String> { webhook::tls_config(serving, client_ca) }
