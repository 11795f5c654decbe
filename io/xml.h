// XML, read and written.
#pragma once

#include "text.h"

namespace io {

// For an attribute. XML has no way to write most control characters.
inline std::string xml_text(std::string_view raw) {
    return escaped(raw, [](char c) {
        const std::map<char, const char*> names = {{'&', "&amp;"},  {'<', "&lt;"},  {'>', "&gt;"},
                                                   {'"', "&quot;"}, {'\t', "&#9;"}, {'\n', "&#10;"},
                                                   {'\r', "&#13;"}};
        return names.count(c) > 0 ? std::string(names.at(c)) : std::string(1, c < ' ' ? '_' : c);
    });
}

// Names are without their prefixes.
struct XmlElement {
    std::string name;
    const char* place;
    std::map<std::string, std::string> attributes{};
    std::vector<uint32_t> children{};
    std::string text{};

    // Empty if it is not there.
    const std::string& operator[](const std::string& key) const {
        static const std::string nothing;
        const auto found = attributes.find(key);
        return found != attributes.end() ? found->second : nothing;
    }
};

class XmlReader {
public:
    explicit XmlReader(const Source& source) : source_(source), rest_(source.text()) {}

    // All elements in the file's order.
    std::vector<XmlElement> read() {
        while (contains(rest_, "<")) {
            const std::string_view text = take_until("<");
            if (!open_.empty()) elements_[open_.back()].text += expanded(text);
            if (starts_with(rest_, "!--")) {
                take_until("-->");
            } else if (starts_with(rest_, "![CDATA[") && !open_.empty()) {
                elements_[open_.back()].text += take_until("]]>").substr(8);
            } else if (starts_with(rest_, "!") || starts_with(rest_, "?")) {
                read_declaration();
            } else if (starts_with(rest_, "/")) {
                if (open_.empty() ||
                    local(take_until(">").substr(1)) != elements_[open_.back()].name)
                    throw error("this tag closes no open element");
                open_.pop_back();
            } else {
                read_element();
            }
        }
        if (!open_.empty())
            throw error(
                join("the file ends inside <", elements_[open_.back()].name.substr(0, 40), '>'));
        return std::move(elements_);
    }

private:
    Error error(const std::string& cause) const { return source_.error(cause, rest_.data()); }
    static std::string local(std::string_view name) {
        return std::string(trimmed(name.substr(name.rfind(':') + 1)));
    }
    std::string_view take(size_t count) {
        if (count >= rest_.size()) throw error("the file ends inside a tag");
        const std::string_view taken = rest_.substr(0, count);
        rest_.remove_prefix(count);
        return taken;
    }
    // Takes the end too, and returns what is before it.
    std::string_view take_until(std::string_view end) {
        const std::string_view taken = take(rest_.find(end));
        rest_.remove_prefix(end.size());
        return taken;
    }
    char peek() { return take(rest_.find_first_not_of(" \t\r\n")), rest_[0]; }
    std::string_view take_name() { return peek(), take(rest_.find_first_of(" \t\r\n=/>")); }
    std::string_view take_quoted() {
        if (peek() != '"' && peek() != '\'') throw error("there should be a value in quotes");
        return take_until(take(1));
    }
    // An entity's own text is not expanded again, so the size cannot multiply.
    std::string expanded(std::string_view raw) {
        std::string text;
        for (size_t at = 0; (at = raw.find('&')) != std::string_view::npos;) {
            const std::string_view name =
                raw.substr(at + 1, raw.substr(at + 1, 64).find(';')).substr(0, 64);
            const auto entity = entities_.find(name);
            uint32_t code = 0;
            const bool is_hex = starts_with(name, "#x");
            if (starts_with(name, "#"))
                std::from_chars(name.data() + 1 + int(is_hex), name.data() + name.size(), code,
                                is_hex ? 16 : 10);
            const bool is_character = code > 0 && code < 0x110000 && code >> 11 != 27,
                       is_known = is_character || entity != entities_.end();
            text += raw.substr(0, at);
            text += is_character ? fs::path(std::u32string(1, code)).string()
                                 : std::string(is_known ? entity->second : "&");
            raw.remove_prefix(std::min(raw.size(), at + 1 + (is_known ? name.size() + 1 : 0)));
        }
        return text += raw;
    }
    void read_declaration() {
        if (take_name() == "!ENTITY") {
            const std::string_view name = take_name();
            if (peek() == '"' || peek() == '\'') entities_[name] = take_quoted().substr(0, 1024);
        }
        take(rest_.find_first_of("[>"));
    }
    void read_element() {
        XmlElement element{"", rest_.data()};
        element.name = local(take_name());
        while (peek() != '>' && peek() != '/') {
            const std::string_view name = take_name();
            if (peek() != '=') throw error("there should be '=' after an attribute's name");
            take(1);
            const std::string value = expanded(take_quoted());
            if (!contains(name, ":") || local(name) == "href")
                element.attributes[local(name)] = value;
        }
        if (!open_.empty()) elements_[open_.back()].children.push_back(uint32_t(elements_.size()));
        if (peek() == '>') open_.push_back(uint32_t(elements_.size()));
        take_until(">");
        elements_.push_back(std::move(element));
    }

    const Source& source_;
    std::string_view rest_;
    std::vector<XmlElement> elements_;
    std::vector<uint32_t> open_;
    std::map<std::string_view, std::string_view> entities_ = {
        {"amp", "&"}, {"lt", "<"}, {"gt", ">"}, {"quot", "\""}, {"apos", "'"}};
};

} // namespace io
