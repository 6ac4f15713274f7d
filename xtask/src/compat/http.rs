//! Compares the OpenAPI document with the released one.

use std::{fs, path::Path};

use anyhow::Result;
use serde_json::{Map, Value};

use super::{Release, ensure_unbroken};
use crate::schema_surface::Surface;

/// What clients send, and what they get.
#[derive(Default)]
struct Api {
    requests: Surface,
    responses: Surface,
}

pub(super) fn check(release: &Release) -> Result<()> {
    let old = Api::read(&release.source())?;
    let new = Api::read(&crate::root())?;
    let mut breaks = new.requests.breaks_for_writers(&old.requests);
    breaks.extend(new.responses.breaks_for_readers(&old.responses));
    ensure_unbroken("the HTTP API", &breaks)?;
    println!("compat: all {} facts of the HTTP API hold", old.requests.len() + old.responses.len());
    Ok(())
}

impl Api {
    fn read(repository: &Path) -> Result<Self> {
        let text = fs::read_to_string(repository.join("crates/server/openapi.json"))?;
        let document: Value = serde_json::from_str(&text)?;
        let mut api = Self::default();
        for (path, methods) in entries(&document["paths"]) {
            for (method, operation) in entries(methods) {
                api.add(&format!("{} {path}", method.to_uppercase()), operation, &document);
            }
        }
        // Generated clients take their names from these.
        for (name, _) in entries(&document["components"]["schemas"]) {
            api.responses.allow(format!("the schema {name}"));
        }
        Ok(api)
    }

    fn add(&mut self, route: &str, operation: &Value, document: &Value) {
        self.requests.allow(route.to_owned());
        self.requests.allow(format!("{route} as {}", operation["operationId"]));
        for parameter in operation["parameters"].as_array().into_iter().flatten() {
            let name = parameter["name"].as_str().unwrap_or_default();
            self.requests.add(&format!("{route}.{name}"), &parameter["schema"], document);
            if parameter["required"] == true {
                self.requests.require(route, name);
            }
        }
        for (media_type, body) in entries(&operation["requestBody"]["content"]) {
            self.requests.add(&format!("{route} {media_type}"), &body["schema"], document);
        }
        for (status, response) in entries(&operation["responses"]) {
            let referred = response["$ref"].as_str().and_then(|to| document.pointer(&to[1..]));
            self.responses.allow(format!("{route} {status}"));
            for (media_type, body) in entries(&referred.unwrap_or(response)["content"]) {
                let path = format!("{route} {status} {media_type}");
                self.responses.add(&path, &body["schema"], document);
            }
        }
    }
}

fn entries(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flat_map(Map::iter)
}
