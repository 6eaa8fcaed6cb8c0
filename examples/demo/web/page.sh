# Prints the page that lists the notes: sh web/page.sh
set -eu

notes=$(sh api/serve.sh GET /notes | sed '1,/^$/d')

escape_html() {
    sed 's/&/\&amp;/g; s/</\&lt;/g; s/>/\&gt;/g'
}

echo '<!doctype html>'
echo '<title>Notes</title>'
echo '<style>'
cat web/style.css
echo '</style>'
echo '<h1>Notes</h1>'
if [ -z "$notes" ]; then
    echo '<p>No notes yet.</p>'
else
    printf '%s\n' "$notes" | escape_html |
        awk -F '\t' '{ print "<article><h2>" $2 "</h2><p>" $3 "</p></article>" }'
fi
