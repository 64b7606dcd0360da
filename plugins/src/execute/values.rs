//! JavaScript values as JSON and as text.

use rquickjs::{
    CatchResultExt as _, Coerced, Ctx, Exception, Function, Object, Result, Value, function::This,
};

use super::size;

/// `None` is for what JSON leaves out, such as `undefined`.
pub(super) fn to_json<'js>(
    js: &Ctx<'js>,
    value: Value<'js>,
    what: &str,
    max_bytes: usize,
) -> Result<Option<serde_json::Value>> {
    let Some(json) = stringify(js, value)? else { return Ok(None) };
    if json.len() > max_bytes {
        let (bytes, limit) = (size(json.len()), size(max_bytes));
        let message = format!("{what} takes {bytes}, and the limit is {limit}");
        return Err(Exception::throw_range(js, &message));
    }
    serde_json::from_str(&json)
        .map(Some)
        .map_err(|error| Exception::throw_type(js, &format!("{what} is not usable JSON: {error}")))
}

/// Data as JSON, and anything else as the language would print it.
pub(super) fn show(value: Value<'_>) -> String {
    let js = value.ctx().clone();
    if value.is_object()
        && !value.is_error()
        && let Ok(Some(json)) = stringify(&js, value.clone()).catch(&js)
    {
        return json;
    }
    let text = value.get::<Coerced<rquickjs::String>>().and_then(|text| mend(text.0.into_value()));
    text.and_then(|text| text.get())
        .catch(&js)
        .unwrap_or_else(|_| format!("[{}]", value.type_name()))
}

fn stringify<'js>(js: &Ctx<'js>, value: Value<'js>) -> Result<Option<String>> {
    let replacer = Function::new(js.clone(), |_: Value<'js>, value: Value<'js>| mend(value))?;
    js.json_stringify_replacer(value, replacer)?.map(|json| json.to_string()).transpose()
}

/// `slice` can cut an emoji in half, and UTF-8 has no form for what is left.
fn mend(value: Value<'_>) -> Result<Value<'_>> {
    if !value.is_string() {
        return Ok(value);
    }
    let strings: Object = value.ctx().globals().get::<_, Object>("String")?.get("prototype")?;
    strings.get::<_, Function>("toWellFormed")?.call((This(value),))
}
