// XML.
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

} // namespace io
