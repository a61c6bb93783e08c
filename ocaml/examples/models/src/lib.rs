//! The text around a model: its tokenizer, its JSON settings and its chat template.

#![forbid(unsafe_code)]

use minijinja::{Environment, context, syntax::SyntaxConfig};
use nx_array::{Error, Result};
use serde_json::Value;
use std::sync::Mutex;
use tokenizers::{DecodeOptions, DecodeStream, EncodeOptions, Override, Tokenizer};

/// OCaml knows a tokenizer by its position here.
static TOKENIZERS: Mutex<Vec<(Tokenizer, DecodeStream)>> = Mutex::new(Vec::new());

fn invalid(why: impl ToString) -> Error {
    Error::Invalid(why.to_string())
}

fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

fn with_tokenizer<T>(
    handle: i64,
    action: impl FnOnce(&Tokenizer, &mut DecodeStream) -> tokenizers::Result<T>,
) -> Result<T> {
    let (tokenizer, stream) = &mut TOKENIZERS.lock().map_err(invalid)?[handle as usize];
    action(tokenizer, stream).map_err(invalid)
}

nx_array::kernel! {
    fn text_tokenizer(json: String) -> Result<i64> {
        let tokenizer = tokenizers::from_str(&json).map_err(invalid)?;
        let stream = DecodeStream::new(tokenizer.clone(), Vec::new(), DecodeOptions::default());
        let mut all = TOKENIZERS.lock().map_err(invalid)?;
        all.push((tokenizer, stream));
        Ok(all.len() as i64 - 1)
    }

    fn text_encode(handle: i64, add_special_tokens: bool, text: String) -> Result<Vec<u32>> {
        let mut options = EncodeOptions::default();
        options.add_special_tokens = add_special_tokens;
        // A saved tokenizer may ask to cut text short, which would lose it with no word.
        (options.padding, options.truncation) = (Override::Off, Override::Off);
        with_tokenizer(handle, |tokenizer, _| {
            Ok(tokenizer.encode(&text[..], &options).wait()?[0].ids().to_vec())
        })
    }

    fn text_next(handle: i64, token: i64) -> Result<Vec<u8>> {
        let text = with_tokenizer(handle, |_, stream| stream.step(&[token as u32]))?;
        Ok(text.unwrap_or_default().into_bytes())
    }

    /// The value at a JSON pointer, or nothing if it is absent or null. A list has commas between
    /// its items.
    fn text_setting(json: String, pointer: String) -> Result<Vec<u8>> {
        let settings: Value = serde_json::from_str(&json).map_err(invalid)?;
        Ok(match settings.pointer(&pointer) {
            None | Some(Value::Null) => Vec::new(),
            Some(Value::Array(items)) => Vec::from_iter(items.iter().map(text_of)).join(",").into(),
            Some(value) => text_of(value).into(),
        })
    }

    /// The message is a value for the template, and is never read as one.
    fn text_chat(template: String, first: String, last: String, said: String) -> Result<Vec<u8>> {
        let mut environment = Environment::new();
        let syntax = SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build();
        environment.set_syntax(syntax.map_err(invalid)?);
        let values = context! {
            messages => vec![context! { role => "user", content => said }],
            add_generation_prompt => true,
            bos_token => first,
            eos_token => last,
        };
        Ok(environment.render_str(&template, values).map_err(invalid)?.into_bytes())
    }
}
