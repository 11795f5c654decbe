// A program's table of file formats.
#pragma once

#include "plan.h"

namespace io {

template <class Read, class Write>
struct Formats {
    struct Row {
        const char* extensions; // with blanks between them
        const char* help;
        Read* read;   // null if the format is only written
        Write* write; // null if it is only read
    };
    std::vector<Row> rows;

    // Null if there is none.
    Read* reader(const std::string& extension) const { return find(extension, &Row::read); }
    Read* reader(const Source& source, const std::string& extension) const {
        if (Read* read = reader(extension)) return read;
        throw source.error("unknown format; the input formats are" + inputs());
    }
    Write* writer(const std::string& path, const std::string& extension) const {
        if (Write* write = find(extension, &Row::write)) return write;
        throw UsageError(join("cannot write ", path, "; the formats are", list(&Row::write)));
    }
    // Each has a blank before it.
    std::string inputs() const { return list(&Row::read); }

    std::string help() const {
        std::string text = "Formats:\n";
        for (const Row& row : rows) {
            std::string line = join("  ", row.extensions);
            line.resize(23, ' ');
            text +=
                join(line, row.read ? "in " : "   ", row.write ? "out  " : "     ", row.help, '\n');
        }
        return text;
    }

private:
    template <class Function>
    Function* find(const std::string& extension, Function* Row::*column) const {
        for (const Row& row : rows) {
            if (contains(join(' ', row.extensions, ' '), ' ' + extension + ' ')) return row.*column;
        }
        return nullptr;
    }
    template <class Function>
    std::string list(Function* Row::*column) const {
        std::string text;
        for (const Row& row : rows) text += row.*column ? join(' ', row.extensions) : "";
        return text;
    }
};

} // namespace io
