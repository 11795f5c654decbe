// XML, read and written.
#pragma once

#include "transform.h"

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

// With a blank before it.
inline std::string attribute(std::string_view name, std::string_view value) {
    return join(' ', name, "=\"", xml_text(value), '"');
}

// Names are without their prefixes.
struct XmlElement {
    std::string name;
    const char* place;
    std::map<std::string, std::string> attributes{};
    std::vector<uint32_t> children{};
    std::string text{};
    uint32_t parent = 0;
    // As the file has them: all of it, its start tag, and each attribute with the blanks before.
    std::string_view whole{}, tag{};
    std::vector<std::pair<std::string_view, std::string_view>> written{}; // by their whole names

    bool has(const std::string& key) const { return attributes.count(key) > 0; }
    std::string_view content() const {
        return whole.substr(tag.size(),
                            whole.size() > tag.size() ? whole.rfind('<') - tag.size() : 0);
    }
    std::string attributes_but(std::initializer_list<std::string_view> keys) const {
        std::string rest;
        for (const auto& [key, all] : written)
            rest += is_one_of(key, keys) ? "" : join(' ', trimmed(all));
        return rest;
    }
    // Empty if it is not there.
    const std::string& operator[](const std::string& key) const {
        static const std::string nothing;
        const auto found = attributes.find(key);
        return found != attributes.end() ? found->second : nothing;
    }
};

class XmlReader {
public:
    static constexpr size_t max_depth = 1000;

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
                end_here(elements_[open_.back()]);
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
    std::string_view since(const char* start) const {
        return {start, size_t(rest_.data() - start)};
    }
    void end_here(XmlElement& element) const { element.whole = since(element.place - 1); }
    std::string expanded(std::string_view raw, int depth = 0) {
        if (depth > 100) throw error("its entities nest more than 100 deep");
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
            added_ += entity != entities_.end() ? entity->second.size() : 0;
            if (added_ > 100 * source_.bytes().size())
                throw error("its entities expand to over 100 times its size");
            text += raw.substr(0, at);
            text += is_character ? fs::path(std::u32string(1, code)).string()
                                 : (is_known ? expanded(entity->second, depth + 1) : "&");
            raw.remove_prefix(std::min(raw.size(), at + 1 + (is_known ? name.size() + 1 : 0)));
        }
        return text += raw;
    }
    void read_declaration() {
        if (take_name() == "!ENTITY") {
            const std::string_view name = take_name();
            const bool is_inline = peek() == '"' || peek() == '\'';
            if (is_inline) entities_.emplace(name, take_quoted());
        }
        take(rest_.find_first_of("[>"));
    }
    void read_element() {
        XmlElement element{"", rest_.data()};
        element.name = local(take_name());
        for (const char* start = rest_.data(); peek() != '>' && peek() != '/';
             start = rest_.data()) {
            const std::string_view name = take_name();
            if (peek() != '=') throw error("there should be '=' after an attribute's name");
            take(1);
            const std::string value = expanded(take_quoted());
            if (!contains(name, ":") || local(name) == "href")
                element.attributes[local(name)] = value;
            element.written.emplace_back(name, since(start));
        }
        if (open_.size() == max_depth)
            throw error(join("elements nest more than ", max_depth, " deep"));
        element.parent = open_.empty() ? 0 : open_.back();
        if (!open_.empty()) elements_[open_.back()].children.push_back(uint32_t(elements_.size()));
        if (peek() == '>') open_.push_back(uint32_t(elements_.size()));
        take_until(">");
        end_here(element), element.tag = element.whole;
        elements_.push_back(std::move(element));
    }

    const Source& source_;
    std::string_view rest_;
    std::vector<XmlElement> elements_;
    std::vector<uint32_t> open_;
    size_t added_ = 0; // by entities
    std::map<std::string_view, std::string_view> entities_ = {
        {"amp", "&"}, {"lt", "<"}, {"gt", ">"}, {"quot", "\""}, {"apos", "'"}};
};

// A file's elements, and the numbers in them.
class XmlDocument {
public:
    using Elements = std::vector<const XmlElement*>;
    const Source& source;
    const std::vector<XmlElement> elements;

    explicit XmlDocument(const Source& source)
        : source(source), elements(XmlReader(source).read()) {
        if (elements.empty()) throw source.error("there is no XML element");
    }

    Error error(const XmlElement& element, const std::string& cause) const {
        return source.error(cause, element.place);
    }
    const XmlElement& root() const { return elements[0]; }
    const XmlElement& parent(const XmlElement& element) const { return elements[element.parent]; }
    // Null if there is none.
    const XmlElement* first(std::string_view name) const {
        const auto found = std::find_if(elements.begin(), elements.end(),
                                        [&](const XmlElement& e) { return e.name == name; });
        return found != elements.end() ? &*found : nullptr;
    }
    Elements children(const XmlElement& element, std::string_view name) const {
        Elements found;
        for (const uint32_t child : element.children)
            if (elements[child].name == name) found.push_back(&elements[child]);
        return found;
    }
    const XmlElement& child(const XmlElement& element, const char* name) const {
        const Elements found = children(element, name);
        if (found.empty()) throw error(element, join('<', element.name, "> has no <", name, '>'));
        return *found[0];
    }

    // `count` is how many there must be, unless it is 0.
    template <class T>
    std::vector<T> numbers(const XmlElement& element, std::string_view text,
                           size_t count = 0) const {
        std::vector<T> all;
        const std::string what = join("a value of <", element.name, '>');
        for (Tokens in(source, text); in.peek() != '\0';)
            all.push_back(source.number<T>(in.field(), what.c_str(), element.place));
        if (count == 0 || all.size() == count) return all;
        throw error(element, join('<', element.name, "> has ", counted(all.size(), "number"),
                                  " where there should be ", count));
    }
    std::vector<double> reals(const XmlElement& element, const char* key,
                              const std::vector<double>& usual) const {
        return trimmed(element[key]).empty() ? usual
                                             : numbers<double>(element, element[key], usual.size());
    }
    Vec3 vector(const XmlElement& element, const char* key, Vec3 usual) const {
        const std::vector<double> v = reals(element, key, {usual.x, usual.y, usual.z});
        return {v[0], v[1], v[2]};
    }

    // The blanks before the element, from the end of the line before.
    std::string_view line_break(const XmlElement& element) const {
        const std::string_view before =
            source.bytes().substr(0, size_t(element.whole.data() - source.bytes().data()));
        size_t start = before.find_last_not_of(" \t") + 1;
        for (const char end : {'\n', '\r'}) start -= size_t(start > 0 && before[start - 1] == end);
        return before.substr(start);
    }
};

// Changes to a document's text. One within an element that is replaced has no effect.
class XmlEdits {
public:
    explicit XmlEdits(const XmlDocument& xml) : xml_(xml) {
        const size_t at =
            lower_case(xml.source.text().substr(0, 50)).find("utf-16"); // it is UTF-8 by now
        if (at != std::string::npos && starts_with(xml.source.text(), "<?xml"))
            put(xml.source.text().substr(at, 6), "UTF-8");
    }

    void replace(const XmlElement& element, const std::string& text) { put(element.whole, text); }
    void add_after(const XmlElement& element, const std::string& text) {
        put(element.whole.substr(element.whole.size()), join(xml_.line_break(element), text));
    }
    void remove(const XmlElement& element, std::string_view key) {
        put(place_of(element, key), "");
    }
    void set(const XmlElement& element, std::string_view key, std::string_view value) {
        const std::string_view old = place_of(element, key);
        old.empty() ? put(old, attribute(key, value))
                    : put(trimmed(old), attribute(key, value).substr(1));
    }

    std::string text() const { return text(xml_.source.text()); }
    std::string text(std::string_view part) const {
        std::string all;
        const char *done = part.data(), *end = done + part.size();
        for (const auto& [range, text] : edits_) {
            if (range.first < done || range.second > end) continue;
            all.append(done, range.first).append(text);
            done = range.second;
        }
        return all.append(done, end);
    }

private:
    void put(std::string_view old, const std::string& text) {
        edits_[{old.data(), old.data() + old.size()}] += text;
    }
    // Of one that is not there: the end of the start tag.
    static std::string_view place_of(const XmlElement& element, std::string_view key) {
        for (const auto& [name, all] : element.written)
            if (name == key) return all;
        return element.tag.substr(element.tag.find_last_not_of("/> \t\r\n") + 1, 0);
    }

    const XmlDocument& xml_;
    std::map<std::pair<const char*, const char*>, std::string> edits_;
};

} // namespace io
