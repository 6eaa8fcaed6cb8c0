//! Decides whether a call may touch the path that it names.

use std::path::Path;

use withy_policy::Request;
use withy_policy::tool::Access;

use crate::{Workspace, error::ToolError, outputs, target::Target};

/// What a call asks for.
#[derive(Clone)]
pub(crate) enum Permission {
    Read(String),
    Write(String),
    Run(String),
    PowerShell(String),
    /// To fetch a page from this host.
    Fetch(String),
    Skill(String),
    /// To call a tool of an MCP server.
    Served {
        is_local: bool,
    },
    /// A call that only a rule about the whole tool can decide.
    Other,
    /// A call that needs no approval, though a rule can deny it.
    Harmless,
    /// To ask a sub-agent with this role.
    Delegate(String),
    /// A step of withy's own protocol, which touches nothing and which no rule or hook knows of.
    Own,
    /// No rule may keep an agent from ending its task.
    Finish {
        /// Set if it claims success.
        summary: Option<String>,
    },
}

impl Permission {
    pub(crate) fn new(access: Access, resource: Option<String>) -> Permission {
        let named = resource.clone().unwrap_or_default();
        match access {
            Access::Read | Access::Diff | Access::Analyse => Permission::Read(named),
            Access::Edit => Permission::Write(named),
            Access::Command => Permission::Run(named),
            Access::Fetch => Permission::Fetch(named),
            Access::Search => Permission::Other,
            Access::Skill => Permission::Skill(named),
            Access::Delegate => Permission::Delegate(named),
            Access::Harmless => Permission::Harmless,
            Access::Protocol => Permission::Own,
            Access::Finish => Permission::Finish { summary: resource },
        }
    }

    /// The call as rules see it, with the path that the model gave.
    pub(crate) fn request<'a>(&'a self, tool: &'a str) -> Request<'a> {
        match self {
            Permission::Read(path) => Request::Read { tool, path: Path::new(path) },
            Permission::Write(path) => Request::Edit { tool, path: Path::new(path) },
            Permission::Run(command) => Request::Bash(command),
            Permission::Delegate(role) => Request::Agent(role),
            Permission::PowerShell(command) => Request::PowerShell(command),
            Permission::Fetch(host) => Request::Fetch(host),
            Permission::Skill(name) => Request::Skill(name),
            Permission::Served { is_local } => Request::Served { tool, is_local: *is_local },
            Permission::Harmless => Request::Harmless(tool),
            Permission::Other | Permission::Own | Permission::Finish { .. } => Request::Other(tool),
        }
    }

    pub(crate) fn path(&self) -> Option<&str> {
        match self {
            Permission::Read(path) | Permission::Write(path) => Some(path),
            _ => None,
        }
    }

    /// Resolves the call's path and checks that it may be used. It blocks, as it follows links.
    pub(crate) fn decide(&self, workspace: &Workspace) -> Result<Target, ToolError> {
        let places = &workspace.places;
        match self {
            Permission::Read(path) => Target::find(places, path).or_else(|outside| {
                let name = outputs::name_in(Path::new(path)).ok_or(outside)?;
                Ok(Target::output(&workspace.outputs, name))
            }),
            Permission::Write(path) => {
                let target = Target::find(places, path)?;
                // Case is ignored, as it is by a Mac's file system.
                if target.relative().iter().any(|name| name.eq_ignore_ascii_case(".git")) {
                    return Err(ToolError::GitData(target.name()));
                }
                if path.ends_with('/') || target.absolute().is_dir() {
                    return Err(ToolError::Folder(target.name()));
                }
                (workspace.may_write)(target.relative())
                    .map_err(|reason| ToolError::Refused { path: target.name(), reason })?;
                Ok(target)
            }
            _ => Target::top(places),
        }
    }
}
