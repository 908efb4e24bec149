//! Removes the options of a `.proto` file that have no bearing on its bytes or its JSON.
//!
//! The compiler would otherwise need their definitions, and would follow a value's nesting however deep it went.

use prost_reflect::prost_types::{
    DescriptorProto, EnumDescriptorProto, FieldDescriptorProto, FileDescriptorProto,
    UninterpretedOption,
};

pub(super) fn remove_custom(file: &mut FileDescriptorProto) {
    file.options = None;
    file.service.clear();
    file.message_type.iter_mut().for_each(of_message);
    file.enum_type.iter_mut().for_each(of_enum);
    file.extension.iter_mut().for_each(of_field);
}

fn of_message(message: &mut DescriptorProto) {
    if let Some(options) = &mut message.options {
        options.uninterpreted_option.retain(is_plain);
    }
    for oneof in &mut message.oneof_decl {
        oneof.options = None;
    }
    for range in &mut message.extension_range {
        range.options = None;
    }
    message.field.iter_mut().chain(&mut message.extension).for_each(of_field);
    message.nested_type.iter_mut().for_each(of_message);
    message.enum_type.iter_mut().for_each(of_enum);
}

fn of_enum(enumeration: &mut EnumDescriptorProto) {
    if let Some(options) = &mut enumeration.options {
        options.uninterpreted_option.retain(is_plain);
    }
    for value in &mut enumeration.value {
        value.options = None;
    }
}

fn of_field(field: &mut FieldDescriptorProto) {
    if let Some(options) = &mut field.options {
        options.uninterpreted_option.retain(is_plain);
    }
}

/// As `packed`, `map_entry` and `allow_alias` are.
fn is_plain(option: &UninterpretedOption) -> bool {
    matches!(&option.name[..], [name] if !name.is_extension) && option.aggregate_value.is_none()
}
