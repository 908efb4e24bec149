//! Groups as they are printed.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;
use tidegate::admin::{self, GroupDescription, GroupListing};

use crate::admin::table::{Table, comma_separated, escaped, or_dash};
use crate::output::counted;

#[derive(Serialize)]
pub(super) struct Summary<'a> {
    group: &'a str,
    r#type: String,
    state: String,
}

impl<'a> Summary<'a> {
    pub(super) fn new(group: &'a GroupListing) -> Self {
        Self {
            group: group.id(),
            r#type: group.group_type().to_string(),
            state: group.state().to_string(),
        }
    }
}

pub(super) fn table(groups: &[Summary<'_>]) -> Table<3> {
    let mut table = Table::new(["GROUP", "TYPE", "STATE"]);
    for group in groups {
        table.row([&group.group, &group.r#type, &group.state]);
    }
    table
}

#[derive(Serialize)]
pub(super) struct Details<'a> {
    #[serde(flatten)]
    summary: Summary<'a>,
    assignor: Option<&'a str>,
    coordinator: i32,
    members: Vec<Member<'a>>,
}

#[derive(Serialize)]
struct Member<'a> {
    id: &'a str,
    instance_id: Option<&'a str>,
    client_id: &'a str,
    host: &'a str,
    assignment: BTreeMap<&'a str, Vec<i32>>,
}

impl<'a> Details<'a> {
    pub(super) fn new(group: &'a GroupDescription) -> Self {
        let r#type = group.group_type().to_string();
        let state = group.state().to_string();
        Self {
            summary: Summary { group: group.id(), r#type, state },
            assignor: group.assignor(),
            coordinator: group.coordinator(),
            members: group.members().iter().map(Member::new).collect(),
        }
    }
}

impl<'a> Member<'a> {
    fn new(member: &'a admin::Member) -> Self {
        let mut assignment = BTreeMap::<_, Vec<_>>::new();
        for partition in member.assignment() {
            assignment.entry(partition.topic()).or_default().push(partition.partition());
        }
        let id = member.id();
        let instance_id = member.instance_id();
        Self { id, instance_id, client_id: member.client_id(), host: member.host(), assignment }
    }
}

/// Member ids are too long for a table of 80 columns, so each member gets a few lines.
impl fmt::Display for Details<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Summary { group, r#type: kind, state } = &self.summary;
        writeln!(
            f,
            "group {}: {state}, {}",
            escaped(group),
            counted(self.members.len() as u64, "member")
        )?;
        let assignor = escaped(or_dash(self.assignor));
        write!(f, "  type {kind}, assignor {assignor}, coordinator {}", self.coordinator)?;
        for member in &self.members {
            write!(
                f,
                "\n\nmember {}\n  client {} at {}",
                escaped(member.id),
                escaped(member.client_id),
                escaped(member.host)
            )?;
            if let Some(instance) = member.instance_id {
                write!(f, ", instance {}", escaped(instance))?;
            }
            for (topic, partitions) in &member.assignment {
                write!(f, "\n  {}: {}", escaped(topic), comma_separated(partitions))?;
            }
        }
        Ok(())
    }
}
