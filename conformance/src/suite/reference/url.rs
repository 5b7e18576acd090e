use lanfirst_core::origin::{self, Description, Head, Hop, Resource, Sample};
use serde_json::json;

use super::{Answer, Input, bad, hex, refuse};

pub(super) fn describe(input: Input<'_>) -> Answer {
    let resource = Resource::parse(input.text("url")?, &input.get::<Vec<_>>("headers")?).map_err(refuse)?;
    let mut answer = json!({"canonical": resource.canonical(), "name": hex(&resource.name().0)});
    answer["user_digests"] = resource.digests().iter().map(ToString::to_string).collect();
    let (mut url, mut hops) = (resource.url().clone(), Vec::new());
    for response in input.list("responses")? {
        let head = Head::new(response.get("status")?, response.get::<Vec<(String, String)>>("headers")?);
        let next = head.location().map(|location| origin::redirect(&url, location)).transpose().map_err(refuse)?;
        let mut hop = Hop::new(url.clone(), head);
        hop.addresses = response.get::<Option<_>>("addresses")?.unwrap_or_default();
        hop.sent_cookie = response.get::<Option<_>>("sent_cookie")?.unwrap_or_default();
        hops.push(hop);
        url = next.unwrap_or(url);
    }
    if let Some((last, redirects)) = hops.split_last() {
        let found = Description::of(&resource, redirects, last);
        let digests = found.digests.iter().map(|it| json!({"digest": it.to_string(), "binding": it.is_binding}));
        answer["digests"] = digests.collect();
        answer["content"] = json!(found.content_id(resource.name()).map(|id| hex(&id.0)));
        answer["validator"] = json!(found.validator);
        answer["length"] = json!(found.length);
        answer["private"] = found.is_private.into();
        answer["local"] = found.is_local.into();
    }
    Ok(answer)
}

pub(super) fn samples(input: Input<'_>) -> Answer {
    let (length, bytes) = (input.get("length")?, input.byte_strings("samples")?);
    let [head, tail] = <[_; 2]>::try_from(bytes).map_err(|_| bad("samples"))?;
    let place = origin::tail_sample(length);
    let samples = [Sample { offset: 0, bytes: head }, Sample { offset: place.start, bytes: tail }];
    Ok(
        json!({"head": origin::head_sample(length), "tail": place.start, "validator": origin::second_validator(input.text("validator")?, &samples)}),
    )
}
