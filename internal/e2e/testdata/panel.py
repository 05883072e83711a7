"""A GTK app for the desktop tests. It prints what happens to it, and obeys commands on its input.

Usage: panel.py X Y COLOUR. Its name as an app is that of this file, so each copy is another app.
"""
import os
import sys

import gi

gi.require_version("Gtk", "3.0")
gi.require_version("Gdk", "3.0")
from gi.repository import Gdk, GLib, Gtk


def say(*words):
    print(*words, flush=True)


name = os.path.basename(sys.argv[0])
window = Gtk.Window(title="Title of " + name)
window.set_default_size(480, 420)
window.move(int(sys.argv[1]), int(sys.argv[2]))
style = Gtk.CssProvider()
style.load_from_data(("window { background: %s; }" % sys.argv[3]).encode())
window.get_style_context().add_provider(style, Gtk.STYLE_PROVIDER_PRIORITY_USER)
area = Gtk.Fixed()
window.add(area)


def put(widget, x, y, signal=None, handler=None):
    area.put(widget, x, y)
    if signal:
        widget.connect(signal, handler)
    return widget


def button(label, x, y, then=lambda: None):
    return put(Gtk.Button(label=label), x, y, "clicked", lambda _: (say("pressed", label), then()))


def confirm():
    dialog = Gtk.MessageDialog(transient_for=window, modal=True, text="Really?", buttons=Gtk.ButtonsType.YES_NO)
    say("confirmed", dialog.run() == Gtk.ResponseType.YES)
    dialog.destroy()


bar, menu, top = Gtk.MenuBar(), Gtk.Menu(), Gtk.MenuItem(label="File")
top.set_submenu(menu)
bar.append(top)
for title in ("Export…", "Paste"):
    item = Gtk.MenuItem(label=title)
    item.connect("activate", lambda item: say("chose", item.get_label()))
    menu.append(item)
put(bar, 0, 0)

put(Gtk.Label(label="Name"), 10, 48)
entry = put(Gtk.Entry(), 80, 40, "changed", lambda entry: say("name", entry.get_text()))
put(Gtk.Label(label="Secret"), 10, 88)
secret = put(Gtk.Entry(visibility=False, text="hunter2"), 80, 80, "changed", lambda entry: say("secret", entry.get_text()))
status = put(Gtk.Label(label="Idle"), 300, 48)
save = button("Save", 10, 130, lambda: status.set_text("Saved"))
button("Inert", 100, 130)
button("Twin", 190, 130)
twin = button("Twin", 280, 130)
button("Ask", 370, 130, confirm)
button("Locked", 370, 180).set_sensitive(False)
put(Gtk.CheckButton(label="Agree"), 10, 185, "toggled", lambda box: say("agree", box.get_active()))
colours = put(Gtk.ComboBoxText(), 100, 180, "changed", lambda box: say("colour", box.get_active_text()))
for colour in ("Red", "Green"):
    colours.append_text(colour)
slider = put(Gtk.Scale.new_with_range(Gtk.Orientation.HORIZONTAL, 0, 100, 1), 200, 175, "value-changed", lambda s: say("slider", int(s.get_value())))
slider.set_size_request(150, -1)

rows = Gtk.ListStore(str)
table = Gtk.TreeView(model=rows, headers_visible=False, enable_search=False)
table.append_column(Gtk.TreeViewColumn("Row", Gtk.CellRendererText(), text=0))
table.get_selection().connect("changed", lambda s: s.get_selected()[1] and say("row", rows[s.get_selected()[1]][0]))
scroller = put(Gtk.ScrolledWindow(), 10, 240)
scroller.set_size_request(150, 100)
scroller.add(table)
for i in range(3):
    rows.append(["Row %d" % i])

pad = put(Gtk.DrawingArea(), 200, 240)
pad.set_size_request(200, 100)
pad.get_accessible().set_name("Pad")
pad.add_events(Gdk.EventMask.BUTTON_PRESS_MASK | Gdk.EventMask.BUTTON_RELEASE_MASK | Gdk.EventMask.SCROLL_MASK)
pad.connect("button-press-event", lambda _, e: say("double" if e.type == Gdk.EventType._2BUTTON_PRESS else "down", e.button, int(e.x), int(e.y)))
pad.connect("button-release-event", lambda _, e: say("up", e.button, int(e.x), int(e.y)))
pad.connect("scroll-event", lambda _, e: say("scroll", e.direction.value_nick))


def grow():
    for i in range(3, 5000):
        rows.append(["Row %d" % i])
    table.scroll_to_cell(Gtk.TreePath(3000), None, True, 0.5, 0)


# Above GTK's reports of the focus, and below its drawing, without which it takes no events.
BUSY = GLib.PRIORITY_DEFAULT_IDLE - 1


def dawdle():
    """Keeps the app from being idle just after the password field gets the focus, as a busy machine does."""

    def stay_busy(*_):
        until = GLib.get_monotonic_time() + 150_000
        GLib.idle_add(lambda: GLib.get_monotonic_time() < until, priority=BUSY)

    secret.connect("focus-in-event", stay_busy)


def stall():
    """Keeps it from being idle for as long as that field has the focus."""
    secret.connect("focus-in-event", lambda *_: GLib.idle_add(secret.is_focus, priority=BUSY) and False)


def second():
    """Opens another window, and has Paste go to the first one's focus, as a window's own menu does."""
    other = Gtk.Window(title="Second")
    other.move(700, 100)
    field = Gtk.Entry(text="Elsewhere")
    field.connect("changed", lambda field: say("second", field.get_text()))
    other.add(field)
    other.show_all()
    menu.get_children()[1].connect("activate", lambda _: window.get_focus().paste_clipboard())


def toast():
    """Shows a popup that is no menu."""
    popup = Gtk.Window(type=Gtk.WindowType.POPUP)
    popup.add(Gtk.Label(label="A toast"))
    popup.move(900, 700)
    popup.show_all()


commands = {
    "second": second,
    "dawdle": dawdle,
    "stall": stall,
    "move": lambda: area.move(save, 10, 360),
    "stack": lambda: area.move(twin, 190, 130),
    "lengthen": lambda: secret.set_text("a far longer secret"),
    "grow": grow,
    "toast": toast,
    "toolbar": lambda: button("Coller", 370, 80, entry.paste_clipboard).show(),
    "grab": lambda: window.get_display().get_default_seat().grab(window.get_window(), Gdk.SeatCapabilities.KEYBOARD, False, None, None, None),
    "ungrab": lambda: window.get_display().get_default_seat().ungrab(),
    "sync": lambda: None,
}


def obey(source, _):
    command = source.readline().strip()
    commands[command]()
    window.check_resize()
    window.get_display().sync()
    GLib.idle_add(say, "done", command)
    return True


GLib.io_add_watch(sys.stdin, GLib.PRIORITY_LOW, GLib.IO_IN, obey)
window.connect("destroy", Gtk.main_quit)
window.show_all()
Gtk.main()
say("quit")
