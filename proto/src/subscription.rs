//! Between the messages of a subscription and the filter crate's forms of them. Each function is
//! named for what it makes. An error is a message.

use bloomsmith_filter::{Ask, Header, Leaves, MAX_PARTS, Part, Patch, Update};
use uuid::Uuid;

use crate::generated as pb;
use pb::subscribe_request::Ask as WireAsk;
use pb::subscribe_response::Update as WireUpdate;

/// What is subscribed to. Only that of the first request counts.
#[derive(Clone, Debug, Default)]
pub struct Subject {
    /// The filter's name.
    pub name: String,
    /// Which of its parts.
    pub part: Part,
}

/// `subject` is for the first request, and the default in the others.
pub fn request(Subject { name, part }: Subject, ask: Ask) -> pb::SubscribeRequest {
    let leaves = |Leaves { branch, digests }| pb::Leaves { branch: branch as u64, digests };
    let ask = match ask {
        Ask::Mark(number) => WireAsk::Mark(number),
        Ask::Leaves(all) => WireAsk::Differing(pb::DifferingBranches {
            branches: all.into_iter().map(leaves).collect(),
        }),
    };
    let part_count = if part == Part::WHOLE { 0 } else { part.count.into() };
    pb::SubscribeRequest { name, ask: Some(ask), part: part.index.into(), part_count }
}

/// With the request's subject.
pub fn ask(request: pb::SubscribeRequest) -> Result<(Subject, Ask), String> {
    let leaves = |pb::Leaves { branch, digests }| Leaves { branch: branch as usize, digests };
    let ask = match request.ask.ok_or("the message has neither mark nor differing")? {
        WireAsk::Mark(number) => Ask::Mark(number),
        WireAsk::Differing(all) => Ask::Leaves(all.branches.into_iter().map(leaves).collect()),
    };
    let (index, count) = (request.part, request.part_count.max(1));
    if index >= count || count > MAX_PARTS.into() {
        return Err(format!(
            "part is {index} and part_count {count}, but part must be below part_count, which is \
             at most {MAX_PARTS}"
        ));
    }
    let part = Part { index: index as u16, count: count as u16 };
    Ok((Subject { name: request.name, part }, ask))
}

/// For the subscriber.
pub fn response(update: Update) -> pb::SubscribeResponse {
    let patch = |(layer, patch): (usize, Patch)| pb::Patch {
        layer: layer as u32,
        data: patch.to_bytes().into(),
    };
    let update = match update {
        Update::Layout { uid, header, begins_comparison } => WireUpdate::Layout(pb::Layout {
            uid: uid.map(|uid| Uuid::from_u128(uid).to_string()).unwrap_or_default(),
            header: header.to_bytes().into(),
            begins_comparison,
        }),
        Update::Branches { first, digests } => {
            WireUpdate::Branches(pb::Branches { first: first as u64, digests })
        }
        Update::Patches(all) => {
            WireUpdate::Patches(pb::Patches { patches: all.into_iter().map(patch).collect() })
        }
        Update::Mark(number) => WireUpdate::Mark(number),
    };
    pb::SubscribeResponse { update: Some(update) }
}

/// It verifies headers and patches.
pub fn update(response: pb::SubscribeResponse) -> Result<Update, String> {
    let patch = |pb::Patch { layer, data }| {
        Ok((layer as usize, Patch::from_bytes(&data).map_err(|error| error.to_string())?))
    };
    Ok(match response.update.ok_or("it has no update that this release knows")? {
        WireUpdate::Layout(pb::Layout { uid, header, begins_comparison }) => {
            let uid = (!uid.is_empty()).then(|| Uuid::parse_str(&uid));
            Update::Layout {
                uid: uid.transpose().map_err(|_| "its uid is malformed")?.map(|it| it.as_u128()),
                header: Header::from_bytes(&header).map_err(|error| error.to_string())?,
                begins_comparison,
            }
        }
        WireUpdate::Branches(pb::Branches { first, digests }) => {
            Update::Branches { first: first as usize, digests }
        }
        WireUpdate::Patches(all) => {
            Update::Patches(all.patches.into_iter().map(patch).collect::<Result<_, String>>()?)
        }
        WireUpdate::Mark(number) => Update::Mark(number),
    })
}
