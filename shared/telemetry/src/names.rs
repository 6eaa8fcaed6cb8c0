//! Every span name, metric name, service name and attribute key.
//!
//! The `gen_ai` ones follow OpenTelemetry's GenAI conventions, which are still changing.

/// The span of a run, and the only root.
pub const INVOKE_WORKFLOW: &str = "invoke_workflow";
/// The span of an attempt at a task, as `invoke_agent TASK`.
pub const INVOKE_AGENT: &str = "invoke_agent";
/// The span of a model call, as `chat MODEL`.
pub const CHAT: &str = "chat";
/// The span of a tool call, as `execute_tool NAME`.
pub const EXECUTE_TOOL: &str = "execute_tool";
/// The span of one check of one commit.
pub const CHECK: &str = "check";
/// The span of the guard's inspection of a candidate that has passed.
pub const GUARD: &str = "guard";
/// The span of running the new tests on the base's code.
pub const PROOF: &str = "proof";
/// The span of merging a task's work with the head.
pub const MERGE: &str = "merge";
/// The span of a job's wait for a worker.
pub const QUEUE: &str = "queue";
/// The span that marks a pause. It carries the root's attributes, since the root is exported only once the run has ended.
pub const PAUSE: &str = "pause";
/// The span of a run's further work after it has ended once.
pub const RETRY: &str = "retry";
/// A stretch of a job between its other spans, in which withy fetches, stores or measures.
pub const BOOKKEEPING: &str = "bookkeeping";
/// The span of making a job's worktree ready.
pub const WORKTREE: &str = "worktree";
/// The span of committing a worktree's files.
pub const SNAPSHOT: &str = "snapshot";
/// The span of a command that the worker runs for a job.
pub const COMMAND: &str = "command";
/// The span of the plan's `setup` command.
pub const SETUP: &str = "setup";
/// The span of copying to a task's worktree what the base has installed and built.
pub const SEED: &str = "seed";
/// The span of fetching and building, on the base, what tasks and checks need.
pub const WARM_UP: &str = "warm_up";
/// The span of the plan's `fix` command.
pub const FIX: &str = "fix";
/// The span of a task's own check.
pub const TASK_CHECK: &str = "task_check";
/// The span of one hook's command.
pub const HOOK: &str = "hook";
/// The span of starting or stopping a job's services.
pub const SERVICES: &str = "services";

/// The coordinator's service name.
pub const COORDINATOR: &str = "withy-coordinator";
/// The service name of every worker.
pub const WORKER: &str = "withy-worker";
/// The service of an outside agent's model calls.
pub const GATEWAY: &str = "withy-gateway";

/// The first word of a GenAI span's name.
pub const OPERATION: &str = "gen_ai.operation.name";
pub const WORKFLOW_NAME: &str = "gen_ai.workflow.name";
pub const AGENT_NAME: &str = "gen_ai.agent.name";
pub const CONVERSATION_ID: &str = "gen_ai.conversation.id";
pub const PROVIDER: &str = "gen_ai.provider.name";
pub const REQUEST_MODEL: &str = "gen_ai.request.model";
pub const RESPONSE_ID: &str = "gen_ai.response.id";
pub const RESPONSE_MODEL: &str = "gen_ai.response.model";
pub const FINISH_REASONS: &str = "gen_ai.response.finish_reasons";
/// Includes the tokens read from the cache and those written to it.
pub const INPUT_TOKENS: &str = "gen_ai.usage.input_tokens";
pub const CACHED_TOKENS: &str = "gen_ai.usage.cache_read.input_tokens";
pub const CACHE_WRITE_TOKENS: &str = "gen_ai.usage.cache_write.input_tokens";
/// The older spelling of [`CACHE_WRITE_TOKENS`], which is the one that Jaeger reads.
pub const CACHE_CREATION_TOKENS: &str = "gen_ai.usage.cache_creation.input_tokens";
/// Includes the reasoning tokens.
pub const OUTPUT_TOKENS: &str = "gen_ai.usage.output_tokens";
pub const REASONING_TOKENS: &str = "gen_ai.usage.reasoning.output_tokens";
pub const TOOL_NAME: &str = "gen_ai.tool.name";
pub const TOOL_CALL_ID: &str = "gen_ai.tool.call.id";
pub const TOOL_TYPE: &str = "gen_ai.tool.type";

/// Content: what a model was sent.
pub const INPUT_MESSAGES: &str = "gen_ai.input.messages";
/// Content: what a model replied.
pub const OUTPUT_MESSAGES: &str = "gen_ai.output.messages";
/// Content: what a tool was called with.
pub const TOOL_ARGUMENTS: &str = "gen_ai.tool.call.arguments";
/// Content: what a tool returned.
pub const TOOL_RESULT: &str = "gen_ai.tool.call.result";

/// The kind of a failure: one of a few fixed words, never a message.
pub const ERROR_TYPE: &str = "error.type";
pub const SERVICE_NAME: &str = "service.name";
pub const SERVICE_VERSION: &str = "service.version";

pub const RUN_ID: &str = "withy.run.id";
pub const REPOSITORY: &str = "withy.repository";
/// The token that started a run.
pub const OWNER: &str = "withy.owner";
/// Who asked for it on a forge.
pub const ASKER: &str = "withy.asker";
/// Content: a run's title.
pub const TITLE: &str = "withy.title";
/// What a run's calls that have a price have cost, in US dollars.
pub const COST: &str = "withy.cost.usd";
/// A run's page on the dashboard.
pub const URL: &str = "withy.url";
pub const EXIT_CODE: &str = "process.exit.code";
pub const FAILED_TESTS: &str = "withy.tests.failed";
pub const TASK_ID: &str = "withy.task.id";
/// The tasks of a span that serves several, such as a check.
pub const TASK_IDS: &str = "withy.task.ids";
/// The name of the outside agent that makes an attempt.
pub const OUTSIDE_AGENT: &str = "withy.agent.program";
pub const JOB_ID: &str = "withy.job.id";
/// The commit that a span made or checked.
pub const COMMIT: &str = "withy.commit";
/// How a span ended, as one of a few fixed words.
pub const OUTCOME: &str = "withy.outcome";
/// How many spans a worker dropped after this one, because its buffer was full.
pub const DROPPED_SPANS: &str = "withy.dropped_spans";

pub const TOKEN_USAGE: &str = "gen_ai.client.token.usage";
pub const TOKEN_TYPE: &str = "gen_ai.token.type";
pub const OPERATION_DURATION: &str = "gen_ai.client.operation.duration";
pub const CHECK_DURATION: &str = "withy.check.duration";
/// How many jobs wait for a worker.
pub const QUEUE_DEPTH: &str = "withy.queue.depth";
pub const WORKERS: &str = "withy.workers";
pub const WORKER_STATE: &str = "withy.worker.state";
/// How many tasks have ended, by outcome.
pub const LANDINGS: &str = "withy.landings";
