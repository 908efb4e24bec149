//! The imports that Confluent's registry has built in, and that no schema therefore lists as a reference.
//!
//! The compiler brings `google/protobuf/`. Of the rest only the names and numbers matter, and they are given here.

/// The text of the file with this path.
pub(super) fn source(path: &str) -> Option<String> {
    let (directory, file) = path.strip_suffix(".proto")?.rsplit_once('/')?;
    let (package, declarations) = match directory {
        "google/type" => ("google.type", google_type(file)?),
        "confluent/type" => ("confluent.type", confluent_type(file)?),
        "confluent/types" if file == "decimal" => {
            ("confluent.types", r#"import public "confluent/type/decimal.proto";"#.to_owned())
        }
        // It declares only options, and those are not used.
        "confluent" if file == "meta" => ("confluent", String::new()),
        _ => return None,
    };
    Some(format!(r#"syntax = "proto3"; package {package}; {declarations}"#))
}

fn google_type(file: &str) -> Option<String> {
    let import = |name| format!(r#"import "google/protobuf/{name}.proto"; "#);
    Some(match file {
        "calendar_period" => enumeration(
            "CalendarPeriod",
            "CALENDAR_PERIOD_UNSPECIFIED DAY WEEK FORTNIGHT MONTH QUARTER HALF YEAR",
        ),
        "color" => {
            import("wrappers")
                + &message(
                    "Color",
                    "float red, float green, float blue, google.protobuf.FloatValue alpha",
                )
        }
        "date" => message("Date", "int32 year, int32 month, int32 day"),
        "datetime" => {
            import("duration")
                + "message DateTime { int32 year = 1; int32 month = 2; int32 day = 3; int32 hours = 4; \
                   int32 minutes = 5; int32 seconds = 6; int32 nanos = 7; \
                   oneof time_offset { google.protobuf.Duration utc_offset = 8; TimeZone time_zone = 9; } }"
                + &message("TimeZone", "string id, string version")
        }
        "dayofweek" => enumeration(
            "DayOfWeek",
            "DAY_OF_WEEK_UNSPECIFIED MONDAY TUESDAY WEDNESDAY THURSDAY FRIDAY SATURDAY SUNDAY",
        ),
        "decimal" => message("Decimal", "string value"),
        "expr" => {
            message("Expr", "string expression, string title, string description, string location")
        }
        "fraction" => message("Fraction", "int64 numerator, int64 denominator"),
        "interval" => {
            import("timestamp")
                + &message(
                    "Interval",
                    "google.protobuf.Timestamp start_time, google.protobuf.Timestamp end_time",
                )
        }
        "latlng" => message("LatLng", "double latitude, double longitude"),
        "localized_text" => message("LocalizedText", "string text, string language_code"),
        "money" => message("Money", "string currency_code, int64 units, int32 nanos"),
        "month" => enumeration(
            "Month",
            "MONTH_UNSPECIFIED JANUARY FEBRUARY MARCH APRIL MAY JUNE JULY AUGUST SEPTEMBER OCTOBER NOVEMBER DECEMBER",
        ),
        "phone_number" => format!(
            "message PhoneNumber {{ {} oneof kind {{ string e164_number = 1; ShortCode short_code = 2; }} \
             string extension = 3; }}",
            message("ShortCode", "string region_code, string number"),
        ),
        "postal_address" => message(
            "PostalAddress",
            "int32 revision, string region_code, string language_code, string postal_code, string sorting_code, \
             string administrative_area, string locality, string sublocality, repeated string address_lines, \
             repeated string recipients, string organization",
        ),
        "quaternion" => message("Quaternion", "double x, double y, double z, double w"),
        "timeofday" => {
            message("TimeOfDay", "int32 hours, int32 minutes, int32 seconds, int32 nanos")
        }
        _ => return None,
    })
}

fn confluent_type(file: &str) -> Option<String> {
    match file {
        "decimal" => Some(message("Decimal", "bytes value, uint32 precision, int32 scale")),
        "variant" => Some(message("Variant", "bytes metadata, bytes value")),
        _ => None,
    }
}

/// Its fields are numbered from 1.
fn message(name: &str, fields: &str) -> String {
    let fields: String =
        fields.split(',').zip(1..).map(|(field, number)| format!("{field} = {number};")).collect();
    format!("message {name} {{ {fields} }}")
}

/// Its values are numbered from 0.
fn enumeration(name: &str, values: &str) -> String {
    let values: String =
        values.split(' ').zip(0..).map(|(value, number)| format!("{value} = {number};")).collect();
    format!("enum {name} {{ {values} }}")
}
