"""A GTK 4 app for the desktop tests. Its second and last fields hide their text, and do not say so to AT-SPI."""
import gi

gi.require_version("Gtk", "4.0")
from gi.repository import GLib, Gtk

box = Gtk.Box(orientation=Gtk.Orientation.VERTICAL)
entry, go = Gtk.Entry(), Gtk.Button(label="Go")
go.connect("clicked", lambda _: print("go", entry.get_text(), flush=True))
masked, empty = Gtk.Entry(visibility=False, text="hunter2"), Gtk.Entry(visibility=False)
empty.set_invisible_char("*")
show = Gtk.Button(label="Show")
show.connect("clicked", lambda _: print("masked [%s] [%s]" % (masked.get_text(), empty.get_text()), flush=True))
for widget in (entry, masked, Gtk.PasswordEntry(text="hunter3"), go, show, empty):
    box.append(widget)
window = Gtk.Window(title="Four", child=box)
window.present()
GLib.MainLoop().run()
