//! `[models."PROVIDER/NAME"]`.

use abide_provider::ModelOptions;
use serde::Deserialize;

/// A model's options, and the models that stand in for it.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(try_from = "toml::Table")]
pub(crate) struct ModelTable {
    pub(crate) options: ModelOptions,
    pub(crate) fallback: Vec<String>,
}

/// Serde cannot both flatten a struct and refuse its unknown keys.
impl TryFrom<toml::Table> for ModelTable {
    type Error = String;

    fn try_from(mut table: toml::Table) -> Result<Self, String> {
        let on_one_line = |error: toml::de::Error| error.to_string().trim_end().replace('\n', " ");
        let fallback = table.remove("fallback").map(toml::Value::try_into).transpose();
        let fallback = fallback.map_err(|_| "`fallback` must be a list of models")?;
        Ok(Self {
            fallback: fallback.unwrap_or_default(),
            options: table.try_into().map_err(on_one_line)?,
        })
    }
}
