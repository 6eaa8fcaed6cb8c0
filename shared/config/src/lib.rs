//! The files that users write.

pub use withy_run::{
    Background, Draft, Flags, Goal, INCLUDE_LIST, Instruction, InstructionFiles, InstructionLoader,
    MAX_ROUNDS, PROJECT_CONFIG, Privilege, RoleFile, Roles, SCHEMA, ScheduledLoop, Sources,
    Suggestion, claude_settings, default_model, is_project_file, load, load_background, load_roles,
    load_settings, privileges, read_text, settings_warnings,
};
