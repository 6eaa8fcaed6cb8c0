//! The files that users write.

pub use withy_run::{
    Draft, Flags, Goal, Guide, INCLUDE_LIST, Instruction, MAX_ROUNDS, PROJECT_CONFIG, Privilege,
    RoleFile, Roles, SCHEMA, Scheduled, Shelf, Sources, Suggestion, Upkeep, claude_settings,
    default_model, is_project_file, load, load_roles, load_settings, load_upkeep, privileges,
    read_text, settings_warnings,
};
