//! `[models."PROVIDER/NAME"]`.
//!
//! Serde cannot both flatten a struct and refuse its unknown keys. So `fallback` is taken out while
//! the table is read, which also keeps the line of each mistake.

use std::fmt;

use abide_provider::ModelOptions;
use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, IntoDeserializer, MapAccess, Visitor, value::MapAccessDeserializer},
};

/// A model's options, and the models that stand in for it.
#[derive(Debug, Clone, Default)]
pub(crate) struct ModelTable {
    pub(crate) options: ModelOptions,
    pub(crate) fallback: Vec<String>,
}

impl<'de> Deserialize<'de> for ModelTable {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(TableVisitor)
    }
}

struct TableVisitor;

impl<'de> Visitor<'de> for TableVisitor {
    type Value = ModelTable;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a table of a model's options")
    }

    fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<ModelTable, A::Error> {
        let mut rest = WithoutFallback { table, fallback: Vec::new() };
        let options = ModelOptions::deserialize(MapAccessDeserializer::new(&mut rest))?;
        Ok(ModelTable { options, fallback: rest.fallback })
    }
}

struct WithoutFallback<A> {
    table: A,
    fallback: Vec<String>,
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for WithoutFallback<A> {
    type Error = A::Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, A::Error> {
        match self.table.next_key_seed(KeySeed(seed))? {
            None => Ok(None),
            Some(Key::Option(key)) => Ok(Some(key)),
            Some(Key::Fallback(seed)) => {
                self.fallback = self.table.next_value()?;
                self.table.next_key_seed(seed)
            }
        }
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, A::Error> {
        self.table.next_value_seed(seed)
    }
}

struct KeySeed<K>(K);

enum Key<K, V> {
    /// With the seed, which is still unused.
    Fallback(K),
    Option(V),
}

impl<'de, K: DeserializeSeed<'de>> DeserializeSeed<'de> for KeySeed<K> {
    type Value = Key<K, K::Value>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        match String::deserialize(deserializer)?.as_str() {
            "fallback" => Ok(Key::Fallback(self.0)),
            key => self.0.deserialize(key.into_deserializer()).map(Key::Option),
        }
    }
}
