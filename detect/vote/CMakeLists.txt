# Who is to blame where ranks disagree. It knows no trainer.
ringfault_layer(vote WARM SOURCES *.cpp USES core)
