"""A GTK 4 app for the desktop tests. Its second field hides its text, and does not say so to AT-SPI."""
import gi

gi.require_version("Gtk", "4.0")
from gi.repository import GLib, Gtk

box = Gtk.Box(orientation=Gtk.Orientation.VERTICAL)
entry, go = Gtk.Entry(), Gtk.Button(label="Go")
go.connect("clicked", lambda _: print("go", entry.get_text(), flush=True))
for widget in (entry, Gtk.Entry(visibility=False, text="hunter2"), Gtk.PasswordEntry(text="hunter3"), go):
    box.append(widget)
window = Gtk.Window(title="Four", child=box)
window.present()
GLib.MainLoop().run()
