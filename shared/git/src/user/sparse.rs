//! Reads which files a sparse checkout has.

use std::collections::BTreeMap;

use withy_proto::v1::SparseCheckout;

use super::{UserRepository, read_list};
use crate::GitError;
use crate::program::path_of;

const IS_SPARSE: &str = "core.sparsecheckout";

impl UserRepository {
    pub(super) async fn sparse_checkout(
        &self,
        config: &BTreeMap<String, String>,
    ) -> Result<Option<SparseCheckout>, GitError> {
        let is_on = async |key: &str| {
            let (_, value) = self.git.call("config --bool").arg(key).ask().await?;
            Ok::<_, GitError>(value.starts_with(b"true"))
        };
        if !config.contains_key(IS_SPARSE) || !is_on(IS_SPARSE).await? {
            return Ok(None);
        }
        let call =
            self.git.call("rev-parse --path-format=absolute --git-path info/sparse-checkout");
        let patterns = read_list(&path_of(call.run().await?.trim_ascii_end()));
        let is_cone = is_on("core.sparsecheckoutcone").await?;
        Ok((!patterns.is_empty()).then_some(SparseCheckout { patterns, is_cone }))
    }
}
